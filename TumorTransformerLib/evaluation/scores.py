"""Every figure that follows from the scored cases' answers."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ..learning.answers import BOX, MALIGNANCY, PARTS, Answer, views_of
from ..learning.plan import Plan, scale_steps, scoring_folds
from ..learning.saved import SavedModel
from .intervals import RESAMPLES, Estimate, Resamples
from .metrics import Evaluation, calibration_line


class Scores:
    """Views of one lesion count once, except for their boxes."""

    def __init__(self, plan: Plan, model: SavedModel, answers: Mapping[int, Answer]) -> None:
        self.plan, self.model, self.by_case = plan, model, answers
        scored = list(answers)
        lesions = views_of(model, [plan.cases[i] for i in scored], [scoring_folds(plan, i) for i in scored])
        # Views with conflicting labels are the audit's business. Here each label counts.
        per_label = ({plan.labels[scored[view]]: scored[view] for view in reversed(views)} for views in lesions)
        self.counted = sorted(index for first in per_label for index in first.values())
        self.answers = [answers[index] for index in self.counted]
        self.labels, self.patients = plan.labels[self.counted], plan.folds.patients[self.counted]
        self.probabilities = {
            part: np.array([getattr(answer, part) for answer in self.answers]) for part in (*PARTS, "uncalibrated")
        }
        counts = np.array(model.class_counts or np.bincount(self.labels, minlength=len(plan.classes)))
        everyone = self.probabilities | {"commonest": np.tile(counts / counts.sum(), (len(self.labels), 1))}
        self.evaluation = Evaluation(self.labels, everyone, self.patients, scale_steps(plan.classes))
        self.estimates = {name: self.evaluation.estimates(name) for name in everyone}
        self.advantage = self.evaluation.difference("auc", "network", "measurements")
        self.leaking = plan.folds.leaking[self.counted]
        self.flagged = np.array([bool(answer.unlike) for answer in self.answers])

    @property
    def measured(self) -> str:
        """What the measurement model knows: points, pictures and whole volumes give it no size."""
        return "size and intensity" if any(case.findings.volume_mm3 for case in self.plan.cases) else "intensity"

    def among(self, chosen: np.ndarray, resamples: int = RESAMPLES) -> dict[str, Estimate]:
        """The saved model's metrics on some of the counted cases."""
        probabilities = {"model": self.probabilities["model"][chosen]}
        steps = scale_steps(self.plan.classes)
        evaluation = Evaluation(self.labels[chosen], probabilities, self.patients[chosen], steps, resamples)
        return evaluation.estimates("model")

    @cached_property
    def without(self) -> dict[str, tuple[int, dict[str, Estimate]]]:
        """How many cases remain without the leaking or the flagged ones, and their metrics."""
        dropped = {"leaks": self.leaking, "flagged": self.flagged}
        return {name: (int((~d).sum()), self.among(~d)) for name, d in dropped.items() if d.any() and not d.all()}

    @cached_property
    def per_class(self) -> dict[str, dict[str, Estimate]]:
        rows = self.evaluation.per_class("model")
        for index, row in enumerate(rows):
            own = self.labels == index
            row |= calibration_line(own, self.probabilities["model"][:, index], self.patients)
            if self.model.calibrations and own.any():
                row["set_coverage"] = _share(self._covered[own], self.patients[own])
        return dict(zip(self.plan.classes, rows, strict=True))

    @cached_property
    def calibration(self) -> dict[str, Estimate]:
        figures = {}
        if len(self.plan.classes) == 2:
            figures = {n: x for n, x in self.per_class[self.plan.classes[1]].items() if n.startswith("calibration")}
        if self.model.calibrations:
            resamples, decided = self.evaluation.resamples, np.array([len(a.possible) == 1 for a in self.answers])
            figures["set_coverage"] = resamples.share(resamples.mean(self._covered))
            figures["decided"] = resamples.share(resamples.mean(decided))
            if decided.any():
                figures["decided_accuracy"] = _share(self._covered[decided], self.patients[decided])
        return figures

    @cached_property
    def extras(self) -> dict[str, Estimate]:
        """The figures for whatever else this method finds."""
        figures, found = {}, set.intersection(*(set(answer.extras) for answer in self.answers))
        pathology = self.plan.pathology[self.counted]
        if MALIGNANCY in found and (known := pathology >= 0).any():
            risks = np.array([[1 - a.extras[MALIGNANCY], a.extras[MALIGNANCY]] for a in self.answers])[known]
            figures["malignancy_auc"] = Evaluation(pathology[known], {"": risks}, self.patients[known]).estimates("")[
                "auc"
            ]
        boxed = [index for index in self.by_case if self.plan.cases[index].findings.box]
        if found >= set(BOX) and boxed:
            drawn = np.array([self.plan.cases[index].findings.box for index in boxed])
            predicted = np.array([[self.by_case[index].extras[name] for name in BOX] for index in boxed])
            figures["box_iou"] = _share(overlap(drawn, predicted), self.plan.folds.patients[boxed])
        if found >= set(columns := [f"unprompted_{name}" for name in self.plan.classes]):
            # Both as the network gave them: calibrating only one would tilt the comparison.
            heads = {
                "prompts": np.array([answer.raw_network for answer in self.answers]),
                "none": np.array([[answer.extras[column] for column in columns] for answer in self.answers]),
            }
            figures["prompts_minus_none_auc"] = Evaluation(self.labels, heads, self.patients).difference("auc", *heads)
        return figures

    @cached_property
    def _covered(self) -> np.ndarray:
        return np.array([label in answer.possible for label, answer in zip(self.labels, self.answers, strict=True)])


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, of (box, x_min y_min x_max y_max)."""
    common = (np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])).clip(0).prod(axis=1)
    areas = sum((boxes[:, 2:] - boxes[:, :2]).clip(0).prod(axis=1) for boxes in (first, second))
    return np.asarray(common / np.maximum(areas - common, 1e-12))


def _share(values: np.ndarray, patients: np.ndarray) -> Estimate:
    resamples = Resamples(patients)
    return resamples.share(resamples.mean(values))
