"""Logits become probabilities at the cohort's class frequencies, and sets of classes with a stated coverage."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

COVERAGE = 0.9
LEAST_PATIENTS = 20
"""With fewer held-out patients, a fitted scale would be mostly noise."""


@dataclass(frozen=True)
class Calibrator:
    """One scale for the logits, and an offset for each class."""

    scale: float
    offsets: list[float]

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return np.asarray(softmax(self.scale * logits + self.offsets, axis=-1))

    def fitted(self, logits: np.ndarray, labels: np.ndarray) -> "Calibrator":
        """By maximum likelihood, held near this one by a unit normal prior, which matters only for rare classes."""
        from scipy.optimize import minimize  # slow to import, and prediction does without

        start, truth = np.array([np.log(self.scale), *self.offsets]), np.eye(len(self.offsets))[labels]

        def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = np.exp(values[0]) * logits
            logs = log_softmax(scaled + values[1:], axis=1)
            error, away = np.exp(logs) - truth, values - start
            gradient = np.array([(error * scaled).sum(), *error.sum(axis=0)]) + away
            return float(away @ away / 2 - (logs * truth).sum()), gradient

        bounds = [(-7.0, 3.0), *[(None, None)] * len(self.offsets)]
        best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        return Calibrator(float(np.exp(best[0])), best[1:].tolist())


def least_probabilities(probabilities: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> list[float]:
    """For each class, the probability from which it belongs in a prediction set.

    This is conformal prediction within each class, so a rare class is covered as well as a common one. A class with
    too few patients to vouch for is in every set.
    """
    least = []
    for index in range(probabilities.shape[1]):
        own, count = np.sort(probabilities[labels == index, index]), len(np.unique(patients[labels == index]))
        # Patients, and not their lesions, are what a new case is exchangeable with.
        missed = int((count + 1) * (1 - COVERAGE) + 1e-9)
        least.append(float(own[(missed - 1) * len(own) // count]) if missed else 0.0)
    return least


@dataclass(frozen=True)
class Calibration:
    """Of one fold's model, from cases that other folds held out."""

    parts: dict[str, Calibrator]
    least: list[float]
    patients: int
    """How many it was fitted on. With none, only the class frequencies are restored."""
