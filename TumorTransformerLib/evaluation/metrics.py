"""The metrics of a classifier, each for many resamples at once."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, stdtrit

from .intervals import RESAMPLES, UNDEFINED, Resamples
from .intervals import Estimate as Estimate

TITLES = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "f1": "Macro F1",
    "kappa": "Cohen's kappa",
    "quadratic_kappa": "Quadratic kappa",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "brier": "Brier score",
    "log_loss": "Log loss",
}
_LOSSES = ("brier", "log_loss")
_FEW_PATIENTS = 5


class Evaluation:
    """Several models' probabilities for the same cases, all under the same resamples.

    `steps` gives the places of ordered classes on their scale.
    """

    def __init__(
        self,
        labels: np.ndarray,
        probabilities: Mapping[str, np.ndarray],
        patients: np.ndarray,
        steps: list[int] | None = None,
        resamples: int = RESAMPLES,
    ) -> None:
        self.resamples = Resamples(patients, resamples)
        self._labels, self._classes = labels, next(iter(probabilities.values())).shape[1]
        self._called = {name: values.argmax(axis=1) for name, values in probabilities.items()}
        self._samples: dict[str, dict[str, np.ndarray]] = {}
        for name, values in probabilities.items():
            # A model that is not blended is its network.
            twin = next((other for other in self._samples if np.array_equal(probabilities[other], values)), None)
            statistics = partial(weighted_metrics, labels, values, steps=steps)
            self._samples[name] = self.resamples.of(statistics) if twin is None else self._samples[twin]

    def estimates(self, model: str) -> dict[str, Estimate]:
        samples = self._samples[model]
        return {metric: self._estimate(metric, samples[metric]) for metric in TITLES if metric in samples}

    def per_class(self, model: str) -> list[dict[str, Estimate]]:
        rows, among = [], self.resamples.patients_among
        for index in range(self._classes):
            true, called = self._labels == index, self._called[model] == index
            patients = {
                "auc": _evenly(among(true), among(~true)),
                "sensitivity": among(true),
                "specificity": among(~true),
                "ppv": among(called),
                "npv": among(~called),
            }
            samples, few = self._samples[model], min(among(true), among(~true)) < _FEW_PATIENTS
            rows.append({m: self.resamples.share(samples[f"class_{m}"][:, index], n, few) for m, n in patients.items()})
        return rows

    def difference(self, metric: str, first: str, second: str) -> Estimate:
        return self.resamples.estimate(self._samples[first][metric] - self._samples[second][metric])

    def confusion(self, model: str) -> np.ndarray:
        """Rows are the truth."""
        once = np.ones((1, len(self._labels)))
        return _confusion(self._labels, self._called[model], self._classes, once)[0].astype(int)

    def _estimate(self, metric: str, samples: np.ndarray) -> Estimate:
        if metric.endswith("kappa") and samples[0] > 1 - 1e-9:
            # No resample has an error either. Kappa is about twice the accuracy, less one.
            return Estimate(1.0, 2 * (self.resamples.share(samples).low or 0) - 1, 1.0)
        if metric in _LOSSES:
            return self.resamples.loss(samples)
        if metric.endswith("kappa"):
            return self.resamples.estimate(samples)
        if metric == "accuracy":
            return self.resamples.share(samples)
        counts = [self.resamples.patients_among(self._labels == index) for index in np.unique(self._labels)]
        return self.resamples.share(samples, _evenly(*counts), min(counts) < _FEW_PATIENTS)


def _evenly(*counts: int) -> float:
    """How many patients, spread evenly over the classes, would make a mean over classes as precise as these do."""
    return len(counts) ** 2 / sum(1 / max(count, 1) for count in counts)


def weighted_metrics(
    labels: np.ndarray,
    probabilities: np.ndarray,
    weights: np.ndarray,
    steps: list[int] | None = None,
) -> dict[str, np.ndarray]:
    """Each metric for each row of case weights. Means over classes take those that occur in `labels`."""
    classes = probabilities.shape[1]
    predicted = probabilities.argmax(axis=1)
    confusion = _confusion(labels, predicted, classes, weights)
    truth, called, right = confusion.sum(axis=2), confusion.sum(axis=1), confusion.diagonal(axis1=1, axis2=2)
    total = truth.sum(axis=1)
    occurring = np.unique(labels)
    own = probabilities[np.arange(len(labels)), labels]
    # With two classes the usual Brier score counts one of them only.
    squared = np.square(probabilities - np.eye(classes)[labels]).sum(axis=1) / (2 if classes == 2 else 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        auc, precision = np.stack([ranking(labels == c, probabilities[:, c], weights) for c in range(classes)], axis=2)
        accuracy, chance = right.sum(axis=1) / total, (truth * called).sum(axis=1) / total**2
        rightly_not = total[:, None] - truth - called + right
        metrics = {
            "auc": _mean_of_defined(auc[:, occurring]),
            "average_precision": _mean_of_defined(precision[:, occurring]),
            "f1": _mean_of_defined((2 * right / (truth + called))[:, np.union1d(occurring, predicted)]),
            "kappa": (accuracy - chance) / (1 - chance),
            "accuracy": accuracy,
            "balanced_accuracy": _mean_of_defined((right / truth)[:, occurring]),
            "brier": weights @ squared / total,
            "log_loss": weights @ -np.log(np.maximum(own, 1e-15)) / total,
            "class_auc": auc,
            "class_sensitivity": right / truth,
            "class_specificity": rightly_not / (total[:, None] - truth),
            "class_ppv": right / called,
            "class_npv": rightly_not / (total[:, None] - called),
        }
        if steps and classes > 2:
            cost = np.subtract.outer(steps, steps) ** 2
            by_chance = ((truth @ cost) * called).sum(axis=1) / total
            metrics["quadratic_kappa"] = 1 - (confusion * cost).sum(axis=(1, 2)) / by_chance
    return metrics


def ranking(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The AUC and the average precision, for each row of case weights."""
    levels, level = np.unique(-scores, return_inverse=True)
    negatives, positives = np.split(_sums_by(level + len(levels) * positive, 2 * len(levels), weights), 2, axis=1)
    false, true = negatives.cumsum(axis=1), positives.cumsum(axis=1)
    auc = (negatives * (true - positives / 2)).sum(axis=1) / (true[:, -1] * false[:, -1])
    return np.stack([auc, (positives * true / np.maximum(true + false, 1e-30)).sum(axis=1) / true[:, -1]])


def calibration_line(positive: np.ndarray, probabilities: np.ndarray, patients: np.ndarray) -> dict[str, Estimate]:
    """Ideally an intercept of 0 and a slope of 1. Logistic regressions, with errors clustered by patient."""
    odds, ones = logit(np.clip(probabilities, 1e-8, 1 - 1e-8)), np.ones(len(positive))
    return {
        "calibration_intercept": _last_coefficient(positive, ones[:, None], odds, patients),
        "calibration_slope": _last_coefficient(positive, np.stack([ones, odds], axis=1), 0 * odds, patients),
    }


def _last_coefficient(positive: np.ndarray, design: np.ndarray, offset: np.ndarray, patients: np.ndarray) -> Estimate:
    numbers, patient = np.unique(patients, return_inverse=True)
    coefficients = np.zeros(design.shape[1])
    for _ in range(50):
        fitted = expit(design @ coefficients + offset)
        information = design.T * (fitted * (1 - fitted)) @ design
        # Classes that the probabilities separate perfectly have no finite slope.
        if len(numbers) < 3 or np.linalg.eigvalsh(information)[0] < 1e-8:
            break
        scores = _sums_by(patient, len(numbers), design.T * (positive - fitted))
        influence = np.linalg.solve(information, scores)
        coefficients += (step := influence.sum(axis=1)) / max(1, np.abs(step).max() / 2)
        if np.abs(step).max() < 1e-8:
            error = np.sqrt(np.square(influence[-1]).sum() * len(numbers) / (len(numbers) - 1))
            reach = stdtrit(len(numbers) - 1, 0.975) * error
            return Estimate(*(coefficients[-1] + np.array([0, -reach, reach])).tolist())
    return UNDEFINED


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1))


def _sums_by(groups: np.ndarray, count: int, weights: np.ndarray) -> np.ndarray:
    members = sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)), (len(groups), count))
    return np.asarray(weights @ members)


def _confusion(labels: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray) -> np.ndarray:
    return _sums_by(labels * classes + predicted, classes**2, weights).reshape(-1, classes, classes)
