"""A row of the cohort table."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from ..errors import InputError, listing
from .tables import parse_number

POINT_COLUMNS = ("x", "y", "z")
BOX_COLUMNS = ("x_min", "y_min", "z_min", "x_max", "y_max", "z_max")
TEXT_COLUMNS = ("patient", "label", "split", "fold", "lesion", "exam", "pathology", "pixel_mm")
KNOWN_COLUMNS = ("case", *TEXT_COLUMNS, "mask", "segment", *POINT_COLUMNS, *BOX_COLUMNS)

MOST_ID_BYTES = 60
_MOST_PIXEL_MM = 100
_PATHS_REMEMBERED = 100_000  # panels open the study again after every edit, and making paths is most of that
_NOT_GIVEN = {"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "?", "not available", "not applicable"}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Case:
    id: str
    scans: dict[str, Path]
    label: str = ""
    patient: str = ""
    split: str = ""
    fold: str = ""
    mask: Path | None = None
    segment: str = ""
    point_mm: dict[str, float] = field(default_factory=dict)  # by column name
    box_mm: dict[str, float] = field(default_factory=dict)
    others: dict[str, str] = field(default_factory=dict)

    @property
    def is_marked(self) -> bool:
        return bool(self.mask or self.box_mm or self.point_mm)

    @property
    def files(self) -> list[Path]:
        return [*self.scans.values(), *([self.mask] if self.mask else [])]

    @property
    def pixel_mm(self) -> float | None:
        """The true width of a 2D image's pixel, where it is known. Its grid is always one unit a pixel."""
        return parse_number(self.others.get("pixel_mm", ""))

    @classmethod
    def from_row(cls, row: Mapping[str, str], sequences: Sequence[str], folder: Path) -> "Case":
        """`row` has our column names, and paths that are absolute or relative to `folder`."""
        if len(row["case"].encode()) > MOST_ID_BYTES:
            raise InputError(f"The case ID is longer than {MOST_ID_BYTES} bytes.", "Shorten it.")
        cells = {column: given(row.get(column, "")) for column in (*KNOWN_COLUMNS, *sequences)}
        if cells["split"] and cells["split"].casefold() not in _SPLITS:
            raise InputError(f"Its split is '{cells['split']}'.", "Write train, val or test.")
        if cells["pixel_mm"] and not 0 < (parse_number(cells["pixel_mm"]) or 0) < _MOST_PIXEL_MM:
            raise InputError(f"Its pixel_mm is '{cells['pixel_mm']}'.", "Give a pixel's width in millimetres.")
        own = {*KNOWN_COLUMNS, *sequences} - {"lesion", "exam", "pathology", "pixel_mm"}
        return cls(
            id=row["case"],
            scans={name: cell_path(cells[name], folder) for name in sequences if cells[name].strip("-")},
            label=cells["label"],
            patient=cells["patient"].strip("-") and cells["patient"],
            split=_SPLITS.get(cells["split"].casefold(), ""),
            fold=cells["fold"],
            mask=cell_path(cells["mask"], folder) if cells["mask"].strip("-") else None,
            segment=cells["segment"],
            point_mm=_coordinates(cells, POINT_COLUMNS),
            box_mm=_coordinates(cells, BOX_COLUMNS),
            others={column: value for column, value in row.items() if column not in own},
        )

    def to_row(self, folder: Path) -> dict[str, str]:
        paths = {**self.scans, **({"mask": self.mask} if self.mask else {})}
        inside = f"{folder}{os.sep}"
        return {
            "case": self.id,
            "patient": self.patient,
            "label": self.label,
            "split": self.split,
            "fold": self.fold,
            "segment": self.segment,
            **{name: str(path).removeprefix(inside).replace(os.sep, "/") for name, path in paths.items()},
            **{column: repr(number) for column, number in (self.point_mm | self.box_mm).items()},
            **self.others,
        }


def view_key(patient: str, lesion: str) -> str:
    """The same for views of one lesion, and empty where no lesion is named."""
    return f"lesion {id_key(patient)}\n{id_key(lesion)}" if given(lesion) else ""


def given(cell: str) -> str:
    """The cell, or nothing if it is one of the ways to write 'not known'."""
    return "" if cell.casefold() in _NOT_GIVEN else cell


def mark_cells(numbers: Sequence[float]) -> dict[str, str]:
    """A point's three numbers, or a box's six, as cells of a row."""
    return dict(zip(POINT_COLUMNS if len(numbers) == 3 else BOX_COLUMNS, map(repr, numbers), strict=True))


def text_key(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing or how accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def id_key(text: str) -> str:
    """Also equal where a spreadsheet took zeros off a number or put `.0` on it."""
    return re.sub(r"(?<![\d.])0+(?=\d)", "", re.sub(r"^(\d+)[.,]0+$", r"\1", text_key(text)))


def label_key(text: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text_key(text).rstrip("."))


def usual_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Each text's commonest spelling: `HCC` and `hcc ` are one class."""
    counts = Counter(texts)
    usual: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        usual.setdefault(label_key(text), text)
    return {text: usual[label_key(text)] for text in counts}


@lru_cache(maxsize=_PATHS_REMEMBERED)
def cell_path(cell: str, folder: Path) -> Path:
    # Tables travel between systems, and Windows writes backslashes.
    return Path(os.path.normpath(os.path.join(folder, os.path.expanduser(cell.replace("\\", "/")))))  # noqa: PTH111, PTH118


def _coordinates(cells: Mapping[str, str], columns: Sequence[str]) -> dict[str, float]:
    if not any(cells[column] for column in columns):
        return {}
    # A 2D image has no z. Whether the scan is one is checked when it is read.
    flat = not any(cells[column] for column in columns if column.startswith("z"))
    numbers = {c: parse_number(cells[c]) for c in columns if not (flat and c.startswith("z"))}
    if bad := [f"{c} is '{cells[c]}'" for c, number in numbers.items() if number is None or abs(number) > 1e6]:
        raise InputError(f"The lesion's position is not complete: {listing(bad)}.", "Give each in LPS millimetres.")
    return {column: float(number or 0) for column, number in numbers.items()}
