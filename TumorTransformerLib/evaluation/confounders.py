"""Whether the way a case was scanned or marked predicts its label alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from .factors import Factor
from .metrics import ranking

_TABLES = 4000
_LEVEL = 0.05
_LEAST_AUC = 0.55
_BINS = 5


@dataclass(frozen=True)
class Association:
    factor: str
    outcome: str
    auc: float
    """For the class that it tells best. Taken on the same cases, so somewhat too high."""
    p: float
    """Corrected, by Holm's method, for the number of factors."""

    @property
    def confounds(self) -> bool:
        return self.p < _LEVEL and self.auc >= _LEAST_AUC


def associations(
    factors: Sequence[Factor], outcome: str, labels: np.ndarray, patients: np.ndarray
) -> list[Association]:
    """`labels` are -1 where unknown. A patient's lesions of one class count once."""
    once = np.unique(np.stack([patients, labels]), axis=1, return_index=True)[1]
    once, found = once[labels[once] >= 0], []
    for factor in factors:
        known = once[np.isfinite(factor.values[once])] if factor.is_numeric else once
        values, classes = factor.values[known], np.unique(labels[known], return_inverse=True)[1]
        if len(set(classes)) > 1 and len(set(values)) > 1:
            found.append((factor.name, *(_numeric if factor.is_numeric else _categorical)(values, classes)))
    found.sort(key=lambda row: row[2])
    corrected = np.maximum.accumulate([p * (len(found) - rank) for rank, (*_, p) in enumerate(found)])
    return [
        Association(name, outcome, auc, min(float(p), 1.0)) for (name, auc, _), p in zip(found, corrected, strict=True)
    ]


def _numeric(values: np.ndarray, classes: np.ndarray) -> tuple[float, float]:
    """A trend, or else bands of values that differ, as when each of several scanners has a voxel size of its own."""
    trend = stats.kruskal(*(values[classes == index] for index in range(classes.max() + 1))).pvalue
    auc = max(0.5 + abs(_auc(classes == index, values) - 0.5) for index in range(classes.max() + 1))
    cuts = np.quantile(values, np.arange(1, _BINS) / _BINS)
    bands = values if len(set(values)) <= 2 * _BINS else np.searchsorted(cuts, values)
    banded_auc, banded = _categorical(bands, classes)
    return banded_auc if banded < min(trend, _LEVEL) else auc, 2 * min(float(trend), banded)


def _categorical(values: np.ndarray, classes: np.ndarray) -> tuple[float, float]:
    """Chi-square against random tables with the same margins, since small cohorts leave cells nearly empty."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    level = np.unique(np.where(counts[level] > 1, level, -1), return_inverse=True)[1]
    table = stats.contingency.crosstab(level, classes).count
    if len(table) < 2:
        return 0.5, 1.0
    expected = stats.contingency.expected_freq(table)
    chance = stats.random_table(table.sum(axis=1), table.sum(axis=0), seed=np.random.default_rng(0))
    observed = (table**2 / expected).sum() - 1e-9
    beaten = sum(((chance.rvs(_TABLES // 10) ** 2 / expected).sum(axis=(1, 2)) >= observed).sum() for _ in range(10))
    shares = (table / table.sum(axis=1, keepdims=True))[level]
    return max(_auc(classes == c, shares[:, c]) for c in range(table.shape[1])), (1 + int(beaten)) / (1 + _TABLES)


def _auc(positive: np.ndarray, scores: np.ndarray) -> float:
    return float(ranking(positive, scores, np.ones((1, len(scores))))[0, 0])
