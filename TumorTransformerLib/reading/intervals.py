"""Intervals for statistics of counts, by leaving out one patient at a time.

With several readers this is the method of Obuchowski and Rockette with Hillis's degrees of freedom, in which both
the readers and the patients are a sample.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..evaluation.metrics import Estimate

Statistic = Callable[[np.ndarray], np.ndarray]
UNDEFINED = Estimate(None, None, None)
SHARE, DIFFERENCE = (0.0, 1.0), (-1.0, 1.0)

_PATIENTS_AT_ONCE = 256


@dataclass(frozen=True)
class Jackknife:
    value: float
    without: np.ndarray
    """The value without each patient."""

    @classmethod
    def of(cls, statistic: Statistic, counts: np.ndarray) -> "Jackknife":
        """`counts` has a first axis of patients. `statistic` maps the other axes to a number."""
        total = counts.sum(axis=0, dtype=float)
        with np.errstate(divide="ignore", invalid="ignore"):
            starts = range(0, len(counts), _PATIENTS_AT_ONCE)
            without = [statistic(total - counts[start : start + _PATIENTS_AT_ONCE]) for start in starts]
            return cls(float(statistic(total)), np.concatenate(without))

    def __sub__(self, other: "Jackknife") -> "Jackknife":
        return Jackknife(self.value - other.value, self.without - other.without)


@dataclass(frozen=True)
class Inference:
    value: float
    error: float
    freedom: float

    @property
    def has_interval(self) -> bool:
        """Answers that never vary give an error of nought, which is no proof of certainty."""
        return bool(np.isfinite(self.value) and self.error > 1e-12 and self.freedom > 0)

    @property
    def p(self) -> float | None:
        """Two-sided, against a value of nought."""
        return float(2 * special.stdtr(self.freedom, -abs(self.value) / self.error)) if self.has_interval else None

    @property
    def margin(self) -> float:
        return float(special.stdtrit(self.freedom, 0.975) * self.error)

    def estimate(self, limits: tuple[float, float]) -> Estimate:
        if not self.has_interval:
            return Estimate(self.value, None, None) if np.isfinite(self.value) else UNDEFINED
        return Estimate(self.value, max(self.value - self.margin, limits[0]), min(self.value + self.margin, limits[1]))

    def skewed_estimate(self, limits: tuple[float, float] = DIFFERENCE) -> Estimate:
        """For what varies less as it nears its limits: on the logit scale, which for a kappa is Fisher's z."""
        span = limits[1] - limits[0]
        share = (self.value - limits[0]) / span
        if not self.has_interval or not 0 < share < 1:
            return self.estimate(limits)
        margin = self.margin / span / (share * (1 - share))
        ends = special.expit(special.logit(share) + np.array([-margin, margin]))
        return Estimate(self.value, *(limits[0] + span * ends).tolist())


def over_patients(jackknife: Jackknife) -> Inference:
    """For these very readers, or for the model."""
    patients = len(jackknife.without)
    return Inference(jackknife.value, float(np.sqrt((patients - 1) * jackknife.without.var())), patients - 1)


def over_readers_and_patients(readers: Sequence[Jackknife]) -> Inference:
    """The readers' mean. Give differences between two conditions to compare those."""
    readers = [reader for reader in readers if np.isfinite(reader.value)]
    if len(readers) < 2:
        return Inference(readers[0].value if readers else np.nan, np.nan, np.nan)
    values, without = np.array([r.value for r in readers]), np.array([r.without for r in readers])
    covariance = (without.shape[1] - 1) * np.cov(without, bias=True)
    shared = np.maximum(covariance[np.triu_indices(len(readers), 1)].mean(), 0)
    own = values.var(ddof=1) / len(readers)
    freedom = (len(readers) - 1) * (1 + shared / own) ** 2 if own > 1e-20 else np.inf
    return Inference(float(values.mean()), float(np.sqrt(own + shared)), float(freedom))


def over_sparse_reads(readers: Sequence[Jackknife]) -> Inference:
    """The readers' mean where each has few reads.

    Readers who then agree by luck would get an interval narrower than the patients alone allow, so the wider is taken.
    """
    both = over_readers_and_patients(readers)
    if not (known := [reader for reader in readers if np.isfinite(reader.value)]):
        return both
    fixed = over_patients(Jackknife(both.value, np.mean([reader.without for reader in known], axis=0)))
    return both if both.has_interval and both.margin > fixed.margin else fixed


def counts_by_patient(patients: np.ndarray, shape: tuple[int, ...], *cells: np.ndarray) -> np.ndarray:
    """A table of `shape` for each patient, from an index per axis and lesion. A negative index is not counted."""
    counts = np.zeros((patients.max() + 1, *shape), np.int32)
    known = np.all([cell >= 0 for cell in cells], axis=0)
    np.add.at(counts, (patients[known], *(cell[known] for cell in cells)), 1)
    return counts
