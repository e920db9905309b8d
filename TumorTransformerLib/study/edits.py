"""Changes to single cases. Each is on disk at once, and logged. Needs only what Slicer bundles."""

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np

from ..errors import InputError, listing
from ..files import atomic, write_json
from ..imaging.geometry import Volume
from ..imaging.registration.alignment import make_own
from ..imaging.scaling import with_overrides
from .cases import BOX_COLUMNS, POINT_COLUMNS, Case, text_key
from .stamps import prompt_path
from .store import COHORT, DESCRIPTION, Study
from .tables import read_table, write_table
from .worklist import rows_in

EDITS = "edits.csv"
MARK_COLUMNS = ("mask", "segment", *POINT_COLUMNS, *BOX_COLUMNS)
Decision = Literal["accept", "reject", "reset"] | np.ndarray

_LOG_COLUMNS = ("time", "case", "column", "before", "after")


def find_case(study: Study, case_id: str) -> Case:
    found = study.case_named(case_id)
    if found is None:
        raise InputError(f"The study has no case {case_id}.", f"Choose from {listing(c.id for c in study.cases)}.")
    return found


def edit_cases(folder: Path, changes: Mapping[str, Mapping[str, str]]) -> None:
    """Set cells of cohort.csv by case ID. The other rows stay as they are, even unusable ones."""
    table = read_table(folder / COHORT)
    rows = {row["case"]: row for row in table.rows}
    log = []
    for case_id, cells in changes.items():
        if case_id not in rows:
            raise InputError(f"The study has no case {case_id}.", "Open the study again.")
        changed = {column: cell for column, cell in cells.items() if rows[case_id].get(column, "") != cell}
        log += [(case_id, column, rows[case_id].get(column, ""), cell) for column, cell in changed.items()]
        rows[case_id].update(changed)
    if log:
        _record(folder, log)
        _write_cohort(folder, table.columns, table.rows)


def add_row(folder: Path, row: dict[str, str]) -> None:
    table = read_table(folder / COHORT)
    _record(folder, [(row["case"], "case", "", row["case"])])
    _write_cohort(folder, table.columns, [*table.rows, {column: cell for column, cell in row.items() if cell}])


def mark_cells(columns: tuple[str, ...], numbers_mm: np.ndarray) -> dict[str, str]:
    """A point or a box in LPS, in place of whatever mark there was."""
    return dict.fromkeys(MARK_COLUMNS, "") | {c: f"{n:.2f}" for c, n in zip(columns, numbers_mm, strict=True)}


def original_mark(folder: Path, case_id: str) -> dict[str, str]:
    """The cells that put the lesion's mark back to what it was before any edit."""
    entries = [entry for entry in read_edits(folder) if entry["case"] == case_id and entry["column"] in MARK_COLUMNS]
    return {entry["column"]: entry["before"] for entry in reversed(entries)}


def decide_alignment(study: Study, case: Case, sequence: str, decision: Decision) -> Path:
    """A matrix replaces the transform. A rejected sequence counts as missing."""
    moving = {text_key(name): name for name in case.scans if name != study.reference_of(case)}
    if text_key(sequence) not in moving:
        raise InputError(
            f"Case {case.id} has no sequence {sequence} to align.", f"Choose from {listing(moving.values())}."
        )
    sequence = moving[text_key(sequence)]
    path = study.transform_path(case, sequence)
    if isinstance(decision, np.ndarray):
        from ..imaging.registration.transform_files import write_transform  # needs SimpleITK

        write_transform(path, decision)
    elif decision == "reset":
        path.unlink(missing_ok=True)
    elif path.is_file():
        make_own(path, rejected=decision == "reject")
    else:
        raise InputError(f"{sequence} of case {case.id} has not been aligned yet.", "Align the case first.")
    _record(
        study.folder, [(case.id, f"alignment of {sequence}", "", decision if isinstance(decision, str) else "moved")]
    )
    return path


def store_prompt(folder: Path, case_id: str, class_name: str, prompt: Volume | None) -> None:
    """Keep a corrected spatial prompt with its case. None goes back to the model's own."""
    import SimpleITK as sitk

    from ..imaging.itk import to_image

    path = prompt_path(folder, case_id, class_name)
    _record(folder, [(case_id, f"prompt for {class_name}", "", "reset" if prompt is None else "corrected")])
    if prompt is None:
        path.unlink(missing_ok=True)
    else:
        with atomic(path) as scratch:
            sitk.WriteImage(to_image(Volume((prompt.voxels > 0).astype(np.uint8), prompt.grid)), str(scratch))


def set_sequences(study: Study, reference: str, scaling: Mapping[str, str]) -> None:
    """Choose the reference sequence, and change intensity rules."""
    path = study.folder / DESCRIPTION
    rules = with_overrides(study.scaling, scaling)
    before, after = {"reference": study.reference} | study.scaling, {"reference": reference} | rules
    _record(study.folder, [("", name, before[name], after[name]) for name in after if before[name] != after[name]])
    write_json(path, json.loads(path.read_bytes()) | {"reference": reference, "scaling": rules})


def read_edits(folder: Path) -> list[dict[str, str]]:
    return rows_in(folder / EDITS)


def _write_cohort(folder: Path, columns: list[str], rows: list[dict[str, str]]) -> None:
    write_table(folder / COHORT, list(dict.fromkeys([*columns, *(column for row in rows for column in row)])), rows)


def _record(folder: Path, entries: list[tuple[str, str, str, str]]) -> None:
    now = datetime.now().astimezone().isoformat(timespec="seconds")
    rows = [dict(zip(_LOG_COLUMNS, (now, *entry), strict=True)) for entry in entries]
    write_table(folder / EDITS, _LOG_COLUMNS, [*read_edits(folder), *rows])
