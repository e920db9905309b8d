"""Metrics with intervals that resample patients, since one patient's lesions are not independent."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 100


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. None where it is undefined, as AUC is with one class."""

    value: float | None
    low: float | None
    high: float | None

    def __str__(self) -> str:
        interval = "" if self.low is None else f" ({self.low:.2f} to {self.high:.2f})"
        return "undefined" if self.value is None else f"{self.value:.2f}{interval}"


class Evaluation:
    """Several models' probabilities for the same cases, all under the same resamples."""

    def __init__(
        self,
        labels: np.ndarray,
        probabilities: Mapping[str, np.ndarray],
        patients: np.ndarray,
        called: Mapping[str, np.ndarray] | None = None,
        steps: list[int] | None = None,
    ) -> None:
        _, patient_of_case = np.unique(patients, return_inverse=True)
        self._labels, self._probabilities = labels, probabilities
        self._called = {name: values.argmax(axis=1) for name, values in probabilities.items()} | dict(called or {})
        count = int(patient_of_case.max()) + 1
        random = np.random.default_rng(0)
        chunks: dict[str, list[dict[str, np.ndarray]]] = {name: [] for name in probabilities}
        for chunk in range(1 + RESAMPLES // _RESAMPLES_AT_ONCE):
            # The first row is the cohort itself.
            draws = (
                random.multinomial(count, np.full(count, 1 / count), _RESAMPLES_AT_ONCE)
                if chunk
                else np.ones((1, count))
            )
            for name, values in probabilities.items():
                weights = draws[:, patient_of_case].astype(float)
                chunks[name].append(weighted_metrics(labels, values, weights, self._called[name], steps))
        self._samples = {
            name: {metric: np.concatenate([part[metric] for part in parts]) for metric in parts[0]}
            for name, parts in chunks.items()
        }

    def estimates(self, model: str) -> dict[str, Estimate]:
        return {metric: _estimate(values) for metric, values in self._samples[model].items() if values.ndim == 1}

    def per_class(self, model: str) -> list[dict[str, Estimate]]:
        wide = {metric: values for metric, values in self._samples[model].items() if values.ndim == 2}
        classes = range(self._probabilities[model].shape[1])
        return [{m.removeprefix("class_"): _estimate(values[:, c]) for m, values in wide.items()} for c in classes]

    def difference(self, metric: str, first: str, second: str) -> Estimate:
        return _estimate(self._samples[first][metric] - self._samples[second][metric])

    def confusion(self, model: str) -> np.ndarray:
        """Rows are the truth."""
        classes, once = self._probabilities[model].shape[1], np.ones((1, len(self._labels)))
        return _confusion(self._labels, self._called[model], classes, once)[0].astype(int)


def weighted_metrics(
    labels: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
    predicted: np.ndarray | None = None,
    steps: list[int] | None = None,
) -> dict[str, np.ndarray]:
    """Each metric for each row of case weights. Means over classes take those that occur in `labels`."""
    classes = probabilities.shape[1]
    predicted = probabilities.argmax(axis=1) if predicted is None else predicted
    confusion = _confusion(labels, predicted, classes, weights)
    truth, called, right = confusion.sum(axis=2), confusion.sum(axis=1), confusion.diagonal(axis1=1, axis2=2)
    total = truth.sum(axis=1)
    occurring = np.unique(labels)
    occurring_or_called = np.union1d(occurring, predicted)
    own = probabilities[np.arange(len(labels)), labels]
    with np.errstate(divide="ignore", invalid="ignore"):
        auc = np.stack([_auc(labels == c, probabilities[:, c], weights) for c in range(classes)], axis=1)
        accuracy, chance = right.sum(axis=1) / total, (truth * called).sum(axis=1) / total**2
        f1 = (2 * right / (truth + called))[:, occurring_or_called]
        ordered = {}
        if steps and classes > 2:
            cost = np.subtract.outer(steps, steps) ** 2
            by_chance = ((truth @ cost) * called).sum(axis=1) / total
            ordered["quadratic_kappa"] = 1 - (confusion * cost).sum(axis=(1, 2)) / by_chance
        return ordered | {
            "auc": _mean_of_defined(auc[:, occurring]),
            "f1": _mean_of_defined(f1),
            "kappa": (accuracy - chance) / (1 - chance),
            "accuracy": accuracy,
            "balanced_accuracy": _mean_of_defined((right / truth)[:, occurring]),
            "log_loss": weights @ -np.log(np.maximum(own, 1e-15)) / total,
            "class_auc": auc,
            "class_sensitivity": right / truth,
            "class_specificity": 1 - (called - right) / (total[:, None] - truth),
        }


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1))


def _sums_by(groups: np.ndarray, count: int, weights: np.ndarray) -> np.ndarray:
    members = sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)), (len(groups), count))
    return np.asarray(weights @ members)


def _confusion(labels: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray) -> np.ndarray:
    return _sums_by(labels * classes + predicted, classes**2, weights).reshape(-1, classes, classes)


def _auc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    levels, level = np.unique(scores, return_inverse=True)
    sums = _sums_by(2 * level + positive, 2 * len(levels), weights)
    negatives, positives = sums[:, 0::2], sums[:, 1::2]
    beaten = negatives.cumsum(axis=1) - negatives / 2
    return np.asarray((positives * beaten).sum(axis=1) / (positives.sum(axis=1) * negatives.sum(axis=1)))


def _estimate(samples: np.ndarray) -> Estimate:
    value, resampled = samples[0], samples[1:][np.isfinite(samples[1:])]
    if not np.isfinite(value):
        return Estimate(None, None, None)
    return Estimate(float(value), *np.percentile(resampled, [2.5, 97.5]).tolist())
