"""The yardstick: logistic regression on the lesion's size and intensity statistics."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax

from ..imaging.intensities import STATISTICS
from ..study.folds import stratified_folds
from ..study.prepared import PreparedCase

_PENALTY = 10.0
_INNER_FOLDS, _INNER_REPEATS = 5, 3


def log_size(case: PreparedCase) -> float:
    volume_mm3 = case.findings.volume_mm3
    return float(np.log10(volume_mm3)) if volume_mm3 else np.nan


def measure(cases: Sequence[PreparedCase], sequences: Sequence[str]) -> np.ndarray:
    """(case, measurement), NaN where a sequence or the size is missing."""
    absent = [np.nan] * len(STATISTICS)
    return np.array(
        [
            [log_size(case), *(x for name in sequences for x in case.findings.statistics.get(name, absent))]
            for case in cases
        ]
    )


@dataclass(frozen=True)
class MeasurementModel:
    centre: np.ndarray
    weights: np.ndarray  # (measurement, class), on the measurements' own scale
    offsets: np.ndarray
    trust: float = 0.0
    """From 0 to 1: how much of its confidence held up on training patients that it had not seen."""

    @classmethod
    def fit(cls, values: np.ndarray, labels: np.ndarray, patients: np.ndarray, seed: int) -> "MeasurementModel":
        model = _logistic(values, labels)
        return cls(model.centre, model.weights, model.offsets, _trust(values, labels, patients, seed))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "MeasurementModel":
        return cls(
            np.array(content["centre"]),
            np.array(content["weights"]),
            np.array(content["offsets"]),
            content["trust"],
        )

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in asdict(self).items()}

    def logits(self, values: np.ndarray) -> np.ndarray:
        """A missing measurement counts as the average one."""
        return np.asarray(np.nan_to_num(values - self.centre) @ self.weights + self.offsets)


def _logistic(values: np.ndarray, labels: np.ndarray) -> MeasurementModel:
    from sklearn.linear_model import LogisticRegression  # slow to import, and prediction does without

    known = np.ma.masked_invalid(values)
    centre, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    # The penalty is set through the inputs' scale, because scikit-learn's releases name it differently.
    spread = np.where(spread > 1e-6, spread * np.sqrt(_PENALTY), np.inf)
    fitted = LogisticRegression(class_weight="balanced", max_iter=1000)
    fitted.fit(np.nan_to_num(values - centre) / spread, labels)
    weights, offsets = (fitted.coef_ / spread).T, fitted.intercept_
    if len(offsets) == 1:
        weights, offsets = weights * [-0.5, 0.5], offsets * [-0.5, 0.5]
    return MeasurementModel(centre, weights, offsets)


def _trust(values: np.ndarray, labels: np.ndarray, patients: np.ndarray, seed: int) -> float:
    """The factor on its logits that fits held-out training patients best. Useless measurements get 0."""
    logits, truth = [], []
    for repeat in range(_INNER_REPEATS):
        folds = stratified_folds(labels, patients, _INNER_FOLDS, seed + repeat)
        for held_out in (folds == fold for fold in np.unique(folds)):
            if len(np.unique(labels[~held_out])) == labels.max() + 1:
                logits.append(_logistic(values[~held_out], labels[~held_out]).logits(values[held_out]))
                truth.append(labels[held_out])
    if not logits:
        return 0.0
    scores, classes = np.concatenate(logits), np.concatenate(truth)
    factors = np.linspace(0, 1, 21)
    likelihood = log_softmax(factors[:, None, None] * scores, axis=2)[:, np.arange(len(classes)), classes]
    return float(factors[(likelihood / np.bincount(classes)[classes]).sum(axis=1).argmax()])
