"""Probabilities as rows of a table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..learning.cross_validation import Plan
from ..study.tables import write_table


def probability_cells(classes: Sequence[str], probabilities: np.ndarray) -> dict[str, str]:
    cells = {f"p_{name}": f"{value:.8g}" for name, value in zip(classes, probabilities, strict=True)}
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
