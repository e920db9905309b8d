"""From the folds' logits to one calibrated answer for a lesion. Needs no torch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import logit, softmax

from ..errors import listing
from ..models.novelty import describe
from ..study.folds import lesion_key
from ..study.prepared import PreparedCase, has_views
from .saved import SavedModel

PARTS = ("model", "network", "measurements")
BOX = ("x_min", "y_min", "x_max", "y_max")
MALIGNANCY = "malignancy"


@dataclass(frozen=True)
class Opinion:
    """What some folds make of one case, before calibration."""

    folds: list[int]
    logits: np.ndarray  # (fold, part, class)
    extras: dict[str, float]


@dataclass(frozen=True)
class Answer:
    """Probabilities per class: the model's, and those of its two parts alone."""

    model: np.ndarray
    network: np.ndarray
    measurements: np.ndarray
    uncalibrated: np.ndarray
    """The model's, with all classes taken as equally common."""
    raw_network: np.ndarray
    extras: dict[str, float] = field(default_factory=dict)
    """What else this method finds, by the name of its column in predictions.csv."""
    possible: list[int] = field(default_factory=list)
    """The prediction set. Empty from a model that was never calibrated."""
    unlike: str = ""
    """Why the case is unlike the training cases, if it is."""

    def called(self, part: str = "model") -> int:
        return int(getattr(self, part).argmax())


def pooled(views: Sequence[Opinion]) -> Opinion:
    extras = {name: float(np.mean([view.extras[name] for view in views])) for name in views[0].extras}
    return Opinion(views[0].folds, np.mean([view.logits for view in views], axis=0), extras)


def logits_of(opinion: Opinion) -> dict[str, np.ndarray]:
    """(fold, class), for everything that gets calibrated."""
    logits = {part: opinion.logits[:, index] for index, part in enumerate(PARTS)}
    if MALIGNANCY in opinion.extras:
        odds = logit(np.clip(opinion.extras[MALIGNANCY], 1e-6, 1 - 1e-6))
        logits[MALIGNANCY] = np.tile([-odds / 2, odds / 2], (len(opinion.folds), 1))
    return logits


def conclude(model: SavedModel, views: Sequence[Opinion], unlike: str = "") -> list[Answer]:
    """The same answer for each view of one lesion, but for its box."""
    opinion = pooled(views)
    folds, extras, logits = opinion.folds, opinion.extras, logits_of(opinion)
    mean = {
        part: np.mean([model.probabilities(part, *pair) for pair in zip(folds, values, strict=True)], axis=0)
        for part, values in logits.items()
    }
    if MALIGNANCY in mean:
        extras[MALIGNANCY] = float(mean[MALIGNANCY][1])
    possible: list[int] = []
    if model.calibrations:
        least = model.calibrations[folds[0]].least if len(folds) == 1 else model.least
        # The promise of coverage holds only for cases like the training cases, so no class is ruled out for others.
        members = (mean["model"] >= least) | bool(unlike)
        members[mean["model"].argmax()] = True
        possible = np.flatnonzero(members).tolist()
    parts = [mean[part] for part in PARTS]
    raw = [softmax(logits[part], axis=1).mean(axis=0) for part in ("model", "network")]
    boxes = [{name: view.extras[name] for name in BOX if name in extras} for view in views]
    return [Answer(parts[0], parts[1], parts[2], raw[0], raw[1], extras | box, possible, unlike) for box in boxes]


def objection(model: SavedModel, cases: Sequence[PreparedCase], sequences: Sequence[str]) -> str:
    """Why the model should not be trusted with a lesion's cases, or nothing."""
    pairs = [pair for case in cases for pair in case.findings.alignments if pair["sequence"] in sequences]
    if failed := [pair["sequence"] for pair in pairs if pair["status"] == "doubtful"]:
        return f"{listing(failed)} could not be aligned."
    reasons = (model.novelty.objection(case, sequences) for case in describe(cases, sequences) if model.novelty)
    return next(filter(None, reasons), "")


def views_of(model: SavedModel, cases: Sequence[PreparedCase], folds: Sequence[Sequence[int]]) -> list[list[int]]:
    """The cases that show each lesion. Views that a supplied `fold` column tore apart stay apart."""
    lesions = defaultdict(list)
    for index, (case, scoring) in enumerate(zip(cases, folds, strict=True)):
        lesions[lesion_key(case) if has_views(model.crops) else case.id, *scoring].append(index)
    return list(lesions.values())
