"""Probabilities as rows of a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..learning.answers import PARTS, Answer
from ..learning.plan import Plan
from ..study.tables import write_table


def probability_cells(
    classes: Sequence[str], probabilities: np.ndarray, predicted: int, extras: Mapping[str, float] | None = None
) -> dict[str, str]:
    values = {f"p_{name}": value for name, value in zip(classes, probabilities, strict=True)} | dict(extras or {})
    return {"predicted": classes[predicted], **{column: f"{value:.8g}" for column, value in values.items()}}


def write_predictions(folder: Path, plan: Plan, answers: Sequence[Answer]) -> None:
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
    for part in PARTS:
        table = [
            rows[index]
            | probability_cells(plan.classes, getattr(a, part), a.called(part), a.extras if part == "model" else None)
            for index, a in zip(plan.folds.scored, answers, strict=True)
        ]
        write_table(folder / ("predictions.csv" if part == "model" else f"parts/{part}.csv"), list(table[0]), table)
