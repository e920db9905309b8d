"""From the folds' logits to one answer for a lesion. Needs no torch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from ..study.folds import lesion_key
from ..study.prepared import PreparedCase
from .saved import SavedModel

PARTS = ("model", "network", "measurements")
BOX = ("x_min", "y_min", "x_max", "y_max")


@dataclass(frozen=True)
class Opinion:
    """What some folds make of one case."""

    folds: list[int]
    logits: np.ndarray  # (fold, part, class)
    extras: dict[str, float]


@dataclass(frozen=True)
class Answer:
    """Probabilities per class: the model's, and those of its two parts alone."""

    model: np.ndarray
    network: np.ndarray
    measurements: np.ndarray
    extras: dict[str, float] = field(default_factory=dict)
    """What else this method finds, by the name of its column in predictions.csv."""
    category: int | None = None
    """The class that the method itself calls, where that need not be the likeliest."""

    def called(self, part: str = "model") -> int:
        if self.category is None or part == "measurements":
            return int(getattr(self, part).argmax())
        return self.category


def conclude(model: SavedModel, views: Sequence[Opinion]) -> list[Answer]:
    """The same answer for each view of one lesion, but for its box."""
    parts = softmax(np.mean([view.logits for view in views], axis=0), axis=2).mean(axis=0)
    shared = {name: float(np.mean([view.extras[name] for view in views])) for name in views[0].extras}
    # Halfway between two categories, the higher is the safer.
    category = int(shared.pop("category") + 0.5) if "category" in shared else None
    boxes = [{name: view.extras[name] for name in BOX if name in shared} for view in views]
    return [Answer(parts[0], parts[1], parts[2], shared | box, category) for box in boxes]


def views_of(model: SavedModel, cases: Sequence[PreparedCase], opinions: Sequence[Opinion]) -> list[list[int]]:
    """The cases that show each lesion. Views that a supplied `fold` column tore apart stay apart."""
    lesions = defaultdict(list)
    for index, (case, opinion) in enumerate(zip(cases, opinions, strict=True)):
        lesions[lesion_key(case) if model.crops.layout == "picture" else case.id, *opinion.folds].append(index)
    return list(lesions.values())


def conclude_by_lesion(model: SavedModel, cases: Sequence[PreparedCase], opinions: Sequence[Opinion]) -> list[Answer]:
    answers: dict[int, Answer] = {}
    for views in views_of(model, cases, opinions):
        answers.update(zip(views, conclude(model, [opinions[view] for view in views]), strict=True))
    return [answers[index] for index in range(len(cases))]
