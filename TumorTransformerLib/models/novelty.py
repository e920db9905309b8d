"""Whether a case looks like the training cases: a Gaussian over a few numbers per sequence, fitted without labels."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import numpy as np

from ..errors import listing
from ..imaging.appearance import FEATURES
from ..imaging.intensities import PERCENTILES
from ..study.prepared import PreparedCase

LEAST_CASES = 20
_LESION_LEVELS = [PERCENTILES.index(rank) for rank in (5, 50, 95)]
_WIDTH = len(_LESION_LEVELS) + FEATURES
_FOLDS = 10
_LEAST_SPREAD = 0.02
# Ordinary cases have a long tail, so the limit lies well beyond the distance that nine in ten of them keep to.
_LIMIT_OVER_USUAL = 2.5
# A swap must shorten the squared distance by this much, and by this share of it.
_SWAP_GAIN, _SWAP_SHARE = 12.0, 0.2
_MISALIGNED_DEVIATIONS = 3.2


def describe(cases: Sequence[PreparedCase], sequences: Sequence[str]) -> np.ndarray:
    """(case, sequence, feature), NaN where unknown."""
    values = np.full((len(cases), len(sequences), _WIDTH), np.nan)
    for row, case in zip(values, cases, strict=True):
        looks = case.findings.appearance
        for name in looks.keys() & set(sequences):
            levels = [case.findings.statistics[name][at] for at in _LESION_LEVELS]
            row[sequences.index(name)] = [*levels, *looks[name][:-1], looks[name][-1] if len(looks) > 1 else np.nan]
    return values


@dataclass(frozen=True)
class Novelty:
    centre: np.ndarray  # (sequence, feature)
    spread: np.ndarray  # 0 for a feature that too few training cases had
    correlation: np.ndarray
    limit: float

    @classmethod
    def fit(cls, values: np.ndarray) -> "Novelty | None":
        """None if there are too few cases to know what is usual."""
        values = values[np.isfinite(values).any(axis=(1, 2))]
        if len(values) < LEAST_CASES:
            return None
        folds, distances = np.arange(len(values)) % _FOLDS, []
        for fold in range(_FOLDS):
            others = _gaussian(values[folds != fold])
            distances += [others.distance(case) for case in values[folds == fold]]
        usual, rare = np.quantile(distances, [0.9, 0.99], method="lower")
        return _gaussian(values, float(max(_LIMIT_OVER_USUAL * usual, rare, _LIMIT_OVER_USUAL)))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Novelty":
        centre, spread, correlation = (np.array(content[name]) for name in ("centre", "spread", "correlation"))
        return cls(centre, spread, correlation, content["limit"])

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in asdict(self).items()}

    def distance(self, case: np.ndarray) -> float:
        """Squared Mahalanobis distance for each known feature: about 1 for an ordinary case."""
        squared, count = self._squared(case[None])
        return float(squared[0] / max(count, 1))

    def objection(self, case: np.ndarray, sequences: Sequence[str]) -> str:
        """Why the case is unlike the training cases, or nothing."""
        known = np.flatnonzero(np.isfinite(case[:, 0]) & (self.spread[:, 0] > 0)).tolist()
        pairs = list(combinations(known, 2))
        arranged = np.repeat(case[None], 1 + len(pairs), axis=0)
        for swapped, (first, second) in zip(arranged[1:], pairs, strict=True):
            swapped[[first, second], :-1] = case[[second, first], :-1]
        squared, count = self._squared(arranged)
        best = int(squared.argmin())
        explained = squared[best] <= self.limit * count
        if explained and squared[0] - squared[best] > max(_SWAP_GAIN, _SWAP_SHARE * squared[0]):
            return f"{' and '.join(sequences[index] for index in pairs[best - 1])} look swapped."
        if squared[0] > self.limit * count:
            return "Its intensities and texture are unusual: check the organ, the sequences and the lesion mark."
        if (self._standard(case)[:, -1] < -_MISALIGNED_DEVIATIONS).any():
            return f"The edges in {listing(sequences[index] for index in known)} do not meet: check the alignment."
        return ""

    def _standard(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((values - self.centre) / np.where(self.spread > 0, self.spread, np.nan))

    def _squared(self, cases: np.ndarray) -> tuple[np.ndarray, int]:
        """For cases that all lack the same features."""
        standard = self._standard(cases).reshape(len(cases), -1)
        known = np.isfinite(standard[0])
        solved = np.linalg.solve(self.correlation[np.ix_(known, known)], standard[:, known].T)
        return (standard[:, known] * solved.T).sum(axis=1), int(known.sum())


def _gaussian(values: np.ndarray, limit: float = np.inf) -> Novelty:
    from sklearn.covariance import ledoit_wolf  # slow to import, and prediction does without

    known = np.ma.masked_invalid(values)
    centre = known.mean(axis=0).filled(0).round(4)
    spread = np.maximum(known.std(axis=0).filled(0), _LEAST_SPREAD).round(4) * (known.count(axis=0) >= LEAST_CASES / 2)
    standard = np.nan_to_num((values - centre) / np.where(spread > 0, spread, np.nan)).reshape(len(values), -1)
    covariance = ledoit_wolf(standard)[0]
    # Filling a missing sequence with the mean shrank its variance, and a constant feature has none.
    np.fill_diagonal(covariance, covariance.diagonal().clip(1) + 0.01)
    return Novelty(centre, spread, covariance.round(4), limit)
