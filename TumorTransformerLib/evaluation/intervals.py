"""95% intervals that resample patients, since one patient's lesions are not independent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

RESAMPLES = 2000
_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. None where it is undefined, as AUC is with one class."""

    value: float | None
    low: float | None
    high: float | None

    def __str__(self) -> str:
        interval = "" if self.low is None else f" ({self.low:z.2f} to {self.high:z.2f})"
        return "undefined" if self.value is None else f"{self.value:z.2f}{interval}"

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval lies on that side of zero, else 0."""
        return 0 if self.low is None or self.high is None else (self.low > 0) - (self.high < 0)


UNDEFINED = Estimate(None, None, None)


class Resamples:
    """The same draws of patients for every statistic, so that differences are paired.

    A statistic's samples begin with its value on the cohort itself.
    """

    def __init__(self, patients: np.ndarray, count: int = RESAMPLES) -> None:
        numbers, self._patient_of_case = np.unique(patients, return_inverse=True)
        self.patients = len(numbers)
        self._draws = np.ones((1 + count, self.patients), np.uint8)
        random = np.random.default_rng(0)
        for row in self._draws[1:]:
            row[:] = np.bincount(random.integers(self.patients, size=self.patients), minlength=self.patients)

    def of(self, statistics: Callable[[np.ndarray], Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """`statistics` takes (resample, case) weights."""
        rows = max(1, _CELLS_AT_ONCE // len(self._patient_of_case))
        with np.errstate(divide="ignore", invalid="ignore"):
            parts = [
                statistics(self._draws[start : start + rows, self._patient_of_case].astype(float))
                for start in range(0, len(self._draws), rows)
            ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.of(lambda weights: {"mean": weights @ values / weights.sum(axis=1)})["mean"]

    def patients_among(self, cases: np.ndarray) -> int:
        return len(np.unique(self._patient_of_case[cases]))

    def estimate(self, samples: np.ndarray) -> Estimate:
        """The percentile interval, widened as Student's is for few patients."""
        value, resampled = samples[0], samples[1:][np.isfinite(samples[1:])]
        if not np.isfinite(value) or self.patients < 2:
            return Estimate(float(value), None, None) if np.isfinite(value) else UNDEFINED
        tail = ndtr(-self._reach)
        return Estimate(float(value), *np.quantile(resampled, [tail, 1 - tail]).tolist())

    def share(self, samples: np.ndarray, patients: float | None = None, few: bool = False) -> Estimate:
        """For a figure from 0 to 1: Wilson's interval, for as many independent cases as would vary this much.

        A perfect figure does not vary at all, so there the `patients` that it rests on are counted instead.
        They also bound the precision when a class has so `few` patients that resampling hardly varies them.
        """
        value, resampled = float(samples[0]), samples[1:][np.isfinite(samples[1:])]
        if not np.isfinite(value):
            return UNDEFINED
        counted = 1.96**2 / (patients or self.patients)
        if min(value, 1 - value) < 1e-9:
            value, pull = float(round(value)), counted
        elif self.patients > 1:
            pull = max(self._reach**2 * resampled.var() / (value * (1 - value)), counted * few)
        else:
            return Estimate(value, None, None)
        middle, half = value + pull / 2, np.sqrt(pull * value * (1 - value) + pull**2 / 4)
        return Estimate(
            value, *np.clip(np.array([middle - half, middle + half]) / (1 + pull), [0, value], [value, 1]).tolist()
        )

    def loss(self, samples: np.ndarray) -> Estimate:
        """A few bad cases can raise a loss far, so its interval is symmetric in the logarithm."""
        if samples[0] <= 0 or self.patients < 2:
            return self.estimate(samples)
        factor = np.exp(self._reach * samples[1:].std() / samples[0])
        return Estimate(float(samples[0]), float(samples[0] / factor), float(samples[0] * factor))

    @property
    def _reach(self) -> float:
        """How many of the resamples' standard deviations an interval spans to each side."""
        return float(stdtrit(self.patients - 1, 0.975) * np.sqrt(self.patients / (self.patients - 1)))
