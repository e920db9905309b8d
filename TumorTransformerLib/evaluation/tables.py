"""Probabilities as rows of a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..learning.plan import Plan
from ..study.tables import write_table


def probability_cells(
    classes: Sequence[str], probabilities: np.ndarray, extras: Mapping[str, float] | None = None
) -> dict[str, str]:
    values = {f"p_{name}": value for name, value in zip(classes, probabilities, strict=True)} | dict(extras or {})
    cells = {column: f"{value:.8g}" for column, value in values.items()}
    return {"predicted": classes[int(probabilities.argmax())], **cells}


def write_predictions(folder: Path, plan: Plan, probabilities: dict[str, np.ndarray]) -> None:
    rows = [
        {
            "case": case.id,
            "patient": case.patient or case.id,
            "label": case.label,
            "fold": plan.folds.name_of(index),
        }
        for index, case in enumerate(plan.cases)
    ]
    write_table(folder / "folds.csv", list(rows[0]), rows)
    for part, values in probabilities.items():
        table = [rows[i] | probability_cells(plan.classes, p) for i, p in zip(plan.folds.scored, values, strict=True)]
        write_table(folder / ("predictions.csv" if part == "model" else f"parts/{part}.csv"), list(table[0]), table)
