"""Results as tables, for a page and for a spreadsheet."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..learning.answers import PARTS, Answer
from ..learning.plan import Plan
from ..study.results import PREDICTIONS, SET_SEPARATOR
from ..study.tables import write_table
from .intervals import Estimate

FOLDS = "folds.csv"


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def write(self, path: Path) -> None:
        """An estimate becomes three columns of plain numbers."""
        rows = [
            {k: v for pair in zip(self.columns, row, strict=True) for k, v in _cells(*pair).items()}
            for row in self.rows
        ]
        write_rows(path, rows)


def write_tables(folder: Path, tables: Mapping[str, Table]) -> None:
    """Only those that have rows."""
    for name, table in tables.items():
        if table.rows:
            table.write(folder / f"{name}.csv")
        else:
            (folder / f"{name}.csv").unlink(missing_ok=True)


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    write_table(path, list(dict.fromkeys(column for row in rows for column in row)), rows)


def _cells(column: str, cell: object) -> dict[str, object]:
    if not isinstance(cell, Estimate):
        return {column: cell}
    numbers = asdict(cell).items()
    return {column if end == "value" else f"{column} {end}": "" if x is None else f"{x:.6g}" for end, x in numbers}


def answer_cells(classes: Sequence[str], answer: Answer, part: str = "model") -> dict[str, str]:
    values = {f"p_{name}": value for name, value in zip(classes, getattr(answer, part), strict=True)}
    values |= answer.extras if part == "model" else {}
    cells = {"predicted": classes[answer.called(part)], **{column: f"{value:.8g}" for column, value in values.items()}}
    if part == "model":
        cells["prediction_set"] = SET_SEPARATOR.join(classes[index] for index in answer.possible)
        cells["unlike_training"] = answer.unlike
    return cells


def write_predictions(folder: Path, plan: Plan, answers: Mapping[int, Answer], counted: Sequence[int]) -> None:
    """folds.csv also says how the cases were resampled and counted, so that anyone can repeat the figures."""
    rows = [
        {"case": case.id, "patient": case.patient or case.id, "label": case.label, "fold": plan.folds.name_of(index)}
        for index, case in enumerate(plan.cases)
    ]
    once = set(counted)
    folds = [
        row | {"group": int(group), "counted": int(index in once), "leaking": int(leaks)}
        for index, (row, group, leaks) in enumerate(zip(rows, plan.folds.patients, plan.folds.leaking, strict=True))
    ]
    write_rows(folder / FOLDS, folds)
    for part in (*PARTS, "uncalibrated"):
        table = [rows[index] | answer_cells(plan.classes, answer, part) for index, answer in answers.items()]
        write_rows(folder / (PREDICTIONS if part == "model" else f"parts/{part}.csv"), table)
