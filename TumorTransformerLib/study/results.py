"""Predictions kept in a study for the panels, and whether they still hold. Needs only what Slicer bundles."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..files import file_name
from .stamps import case_stamp, model_stamp
from .store import Study
from .tables import read_table

MARKER, PREDICTIONS, MAPS = "prediction.json", "predictions.csv", "maps"
DICOM, SET_SEPARATOR = "dicom", " | "


@dataclass(frozen=True)
class Result:
    folder: Path
    """The OUT folder that holds it."""
    stamp: str
    cells: dict[str, str]

    @property
    def predicted(self) -> str:
        return self.cells["predicted"]

    @property
    def headline(self) -> str:
        return "No reliable class" if self.cells.get("unlike_training") else f"Predicted: {self.predicted}"

    @property
    def probabilities(self) -> dict[str, float]:
        return {column[2:]: float(cell) for column, cell in self.cells.items() if column.startswith("p_")}

    @property
    def remarks(self) -> str:
        fold = self.cells["scored_by"]
        seen = f"A training patient, so scored only by {fold}, which held that patient out." * (fold != "all folds")
        possible = self.cells.get("prediction_set", "")
        is_open = possible not in ("", self.predicted) and not self.cells.get("unlike_training")
        undecided = f"The model cannot decide between {possible.replace(SET_SEPARATOR, ', ')}." * is_open
        return " ".join(filter(None, (self.cells["warnings"], undecided, seen)))

    @property
    def has_maps(self) -> bool:
        return (self.folder / MAPS).is_dir()


def results_folder(study: Path, model: Path, case_id: str | None = None) -> Path:
    """The OUT folder for all cases, or for one case with its maps. A changed model gets another."""
    folder = study / "predictions" / model_stamp(model)
    return folder / "cohort" if case_id is None else folder / "cases" / file_name(case_id)


def read_results(folder: Path) -> dict[str, Result]:
    """By case. Empty unless the prediction finished."""
    with suppress(OSError, ValueError, KeyError, InputError):
        stamps = json.loads((folder / MARKER).read_bytes())["inputs"]
        rows = read_table(folder / PREDICTIONS).rows
        return {row["case"]: Result(folder, stamps[row["case"]], row) for row in rows}
    return {}


def current_results(study: Study, model: Path) -> dict[str, Result]:
    """Only those whose inputs are still what they were."""
    cohort = results_folder(study.folder, model)
    cases, stamps, results = {case.id: case for case in study.cases}, dict[str, str](), {}
    for folder in [cohort, *cohort.parent.glob("cases/*")]:
        for case_id, result in read_results(folder).items():
            if case_id in cases and case_id not in stamps:
                stamps[case_id] = case_stamp(study, cases[case_id])
            if result.stamp and result.stamp == stamps.get(case_id):
                results[case_id] = result
    return results
