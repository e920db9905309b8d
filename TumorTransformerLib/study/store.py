"""The study folder. It needs only the packages that Slicer bundles."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from ..errors import InputError, Problem
from ..files import PathLike, digest, file_name, read_versioned_json, write_bytes, write_json
from ..imaging.scaling import with_overrides
from .cases import KNOWN_COLUMNS, Case, text_key, usual_spellings, view_key
from .tables import read_table, table_bytes, write_table

FORMAT = 1
_MOST_VIEWS = 100
DESCRIPTION, COHORT, PROBLEMS = "study.json", "cohort.csv", "problems.csv"
OVERVIEW, LAST_IMPORT = "overview.html", "import.json"


@dataclass(frozen=True)
class Study:
    folder: Path
    reference: str
    scaling: dict[str, str]
    """Every sequence, with the rule for its intensities."""
    cases: list[Case]
    problems: list[Problem]
    has_geometry: bool = True
    """False for bare arrays: their sequences share no patient space, and a voxel is one unit wide."""

    @property
    def sequences(self) -> list[str]:
        return list(self.scaling)

    def case_named(self, case_id: str) -> Case | None:
        """In any letter case."""
        return self._named.get(text_key(case_id))

    def views_of(self, case: Case) -> list[Case]:
        """The cases that show this one's lesion, itself among them."""
        return self._views.get(_lesion_of(case), [case])

    @cached_property
    def _named(self) -> dict[str, Case]:
        return {text_key(case.id): case for case in reversed(self.cases)}

    @cached_property
    def _views(self) -> dict[str, list[Case]]:
        views = defaultdict(list)
        for case in self.cases:
            views[_lesion_of(case)].append(case)
        # More are a column of lesion numbers without patients, and comparing each with all would take minutes.
        return {key: cases for key, cases in views.items() if key and len(cases) <= _MOST_VIEWS}

    @classmethod
    def open(cls, folder: PathLike) -> "Study":
        """Read the study as it stands, with any edits that the user made to cohort.csv."""
        folder = Path(folder).absolute()
        if not (folder / DESCRIPTION).is_file():
            raise InputError(f"{folder} is not a study.", "Make one with `tumor-transformer import`.")
        description = read_versioned_json(folder / DESCRIPTION, FORMAT)
        table = read_table(folder / COHORT)
        if not set(description["scaling"]) <= set(table.columns):
            description = description.get("earlier", description)
        scaling = with_overrides(description["scaling"], description["scaling"])
        if lost := [column for column in ("case", *scaling) if column not in table.columns]:
            raise InputError(f"{table.path} has lost its column {lost[0]}.", "Put it back, or import again.")
        cases, problems = cases_from_rows(table.rows, table.lines, list(scaling), folder)
        present = {text_key(row["case"]) for row in table.rows}
        # A case that was set aside, and has since been put into the table by hand, is in again.
        earlier = [Problem(**problem) for problem in description["problems"]]
        earlier = [p for p in earlier if p.effect != "set aside" or text_key(p.case) not in present]
        return cls(
            folder, description["reference"], scaling, cases, earlier + problems, description.get("has_geometry", True)
        )

    def save(self, imported: bytes | None = None) -> Path | None:
        """Returns where a hand-edited cohort table was kept, if this replaced one.

        `imported` is the table without the user's edits, if it has any.
        """
        cohort = self.table()
        kept = self._keep_edits(cohort)
        description = {
            "format": FORMAT,
            "reference": self.reference,
            "scaling": self.scaling,
            "has_geometry": self.has_geometry,
            "imported_cohort": digest((imported or cohort).hex()),
            "problems": [asdict(problem) for problem in self.problems],
        }
        path = self.folder / DESCRIPTION
        # Two files cannot change at once. Until the table has, the description keeps the one that fits the old table.
        stored = read_versioned_json(path, FORMAT) if (self.folder / COHORT).is_file() else {}
        earlier = stored.get("earlier", stored)
        write_json(path, description | ({"earlier": earlier} if earlier else {}))
        write_bytes(self.folder / COHORT, cohort)
        if earlier:
            write_json(path, description)
        write_problems(self.folder, self.problems)
        return kept

    def table(self) -> bytes:
        """The content of cohort.csv."""
        rows = [case.to_row(self.folder) for case in self.cases]
        used = [c for c in KNOWN_COLUMNS if c in ("case", "patient", "label") or any(row.get(c) for row in rows)]
        others = dict.fromkeys(column for case in self.cases for column in case.others if column not in KNOWN_COLUMNS)
        return table_bytes([*used, *self.sequences, *others], rows)

    def reference_of(self, case: Case) -> str:
        """The study's reference sequence, or the case's first if it lacks that one."""
        return self.reference if self.reference in case.scans else next(iter(case.scans))

    def transform_path(self, case: Case, sequence: str) -> Path:
        name = file_name(f"{sequence}_to_{self.reference_of(case)}.tfm")
        return self.folder / "transforms" / file_name(case.id) / name

    def _keep_edits(self, new_cohort: bytes) -> Path | None:
        if not (self.folder / COHORT).is_file():
            return None
        old_cohort = (self.folder / COHORT).read_bytes()
        imported = read_versioned_json(self.folder / DESCRIPTION, FORMAT)["imported_cohort"]
        if old_cohort == new_cohort or (old := digest(old_cohort.hex())) == imported:
            return None
        write_bytes(kept := self.folder / f"cohort-edited-{old[:8]}.csv", old_cohort)
        return kept


def is_study(folder: Path) -> bool:
    """Even one whose first import has not finished."""
    return (folder / DESCRIPTION).exists() or (folder / LAST_IMPORT).exists()


def write_problems(folder: Path, problems: Iterable[Problem]) -> None:
    write_table(folder / PROBLEMS, ("case", "problem", "remedy", "effect"), map(asdict, problems))


def cases_from_rows(
    rows: Sequence[Mapping[str, str]], lines: Sequence[int], sequences: Sequence[str], folder: Path
) -> tuple[list[Case], list[Problem]]:
    cases, problems = [], []
    distinct = {tuple(row.items()): line for row, line in zip(rows, lines, strict=True)}
    counts = Counter(text_key(dict(items)["case"]) for items in distinct)
    for items, line in distinct.items():
        row = dict(items)
        try:
            if not row["case"]:
                raise InputError("The row has no case ID.", "Fill it in, or remove the row.")
            if counts[text_key(row["case"])] > 1:
                raise InputError(
                    f"Line {line} is one of several different rows with this case ID.",
                    "Give each lesion an ID of its own, and say whose it is in a `patient` column.",
                )
            case = Case.from_row(row, sequences, folder)
            if not case.scans:
                raise InputError("It has no scan.", "Add at least one sequence.")
            cases.append(case)
        except InputError as error:
            problems.append(error.about(row["case"] or f"line {line}"))
    spelling = usual_spellings(case.label for case in cases)
    return [replace(case, label=spelling[case.label]) for case in cases], problems


def _lesion_of(case: Case) -> str:
    return view_key(case.patient, case.others.get("lesion", ""))
