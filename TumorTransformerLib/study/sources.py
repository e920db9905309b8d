"""What every kind of source is asked for, and what it gives back."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError, Problem, listing
from ..files import PARTIAL_PREFIX, digest, file_name
from ..progress import Listener, silent
from .cases import text_key
from .tables import TABLE_ENDINGS

Row = dict[str, str]

MOST_VOLUMES = 16
IMAGES = "images"
SINGLE_SEQUENCE = "image"
_CONVERTED = re.compile(r"(.+\.[0-9a-f]{12})\.(nii\.gz|png|json)")


@dataclass(frozen=True)
class Request:
    source: Path
    study: Path
    labels: Path | None = None
    label: str | None = None
    listener: Listener = silent
    segment: str | None = None
    series: Path | None = None
    """Another study's mapping from series to sequences."""
    confirm: bool = False

    def label_table(self) -> Path | None:
        """`labels.csv` in the source folder is the label table, unless another is given."""
        if self.labels:
            return self.labels
        inside = self.source.iterdir() if self.source.is_dir() else ()
        tables = [path for path in inside if path.stem.lower() == "labels" and path.suffix.lower() in TABLE_ENDINGS]
        if len(tables) > 1 or (self.label and not tables):
            raise InputError(
                f"It is not clear which table labels the cases in {self.source}.", "Name it with --labels."
            )
        return tables[0] if tables else None

    def converted_path(self, case: str, name: str, ending: str, *inputs: object) -> Path:
        """Named for what it is made from: a second import skips it, and a killed one leaves the old study whole."""
        return self.study / IMAGES / file_name(case) / f"{file_name(name)}.{digest(*inputs)[:12]}{ending}"


@dataclass
class Cohort:
    """Rows in the cohort table's form, whose paths are absolute or relative to the source's parent."""

    sequences: list[str]
    rows: list[Row] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    has_geometry: bool = True
    reference: str | None = None
    scaling: dict[str, str] = field(default_factory=dict)

    def add(self, row: Row, line: int = 0) -> None:
        self.rows.append(row)
        self.lines.append(line)


def choose_parts(sequence: str, names: list[str], choice: str, holder: str) -> dict[str, int]:
    """The sequence name of each volume to take from a file or series, with its place there."""
    if choice:
        numbered = [str(number) for number in range(1, len(names) + 1)]
        for spelling in ([text_key(name) for name in names], numbered):
            if (wanted := text_key(choice).replace("=", "")) in spelling:
                return {sequence: spelling.index(wanted)}
    elif len(names) <= MOST_VOLUMES:
        return {f"{sequence}_{name}" if len(names) > 1 else sequence: at for at, name in enumerate(names)}
    raise InputError(
        f"{holder} holds {len(names)} volumes ({listing(names)}){f', and none is {choice}' * bool(choice)}.",
        f"In a cohort table, choose one for each column by ending its path with a name, as in #{names[-1]}.",
    )


def visible(paths: Iterable[Path]) -> list[Path]:
    """In order, without what macOS and editors leave behind."""
    return sorted(path for path in paths if not path.name.startswith((".", "__", "~$")))


def converted_stem(path: Path) -> str | None:
    """The name without its ending, if `Request.converted_path` made it."""
    return match[1] if (match := _CONVERTED.fullmatch(path.name)) else None


def remove_superseded(study: Path, in_use: Collection[Path]) -> None:
    """Delete older conversions of the cases in use. Those of other cases may be the only copy left."""
    stems = {(path.parent, converted_stem(path)) for path in in_use}
    for folder in {path.parent for path in in_use if path.parent.parent == study / IMAGES}:
        for path in folder.iterdir():
            if path.name.startswith(PARTIAL_PREFIX) or ((stem := converted_stem(path)) and (folder, stem) not in stems):
                path.unlink(missing_ok=True)
