"""Agreement between readers, with intervals over patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from ..evaluation.metrics import Estimate
from .intervals import UNDEFINED, Jackknife, counts_by_patient, over_patients

PLAIN, LINEAR, QUADRATIC = 0, 1, 2
_BANDS = ("poor", "fair", "moderate", "substantial", "almost perfect")


@dataclass(frozen=True)
class Pair:
    """Cohen's kappa on the cases that both read. The weighted ones are undefined for categories with no order."""

    readers: tuple[str, str]
    cases: int
    kappa: Estimate
    linear: Estimate
    quadratic: Estimate


def cohen(tables: np.ndarray, power: int) -> np.ndarray:
    """Kappa of the square tables in the last two axes. Disagreement weighs as the distance to this power."""
    steps = np.arange(tables.shape[-1])
    weights = np.abs(steps[:, None] - steps) ** power * (steps[:, None] != steps)
    by_chance = (tables.sum(axis=-1) @ weights * tables.sum(axis=-2)).sum(axis=-1) / tables.sum(axis=(-2, -1))
    return np.asarray(1 - (tables * weights).sum(axis=(-2, -1)) / by_chance)


def pairs_of(
    readers: Sequence[str], ratings: np.ndarray, patients: np.ndarray, categories: int, ordered: bool
) -> list[Pair]:
    """`ratings` has a row per reader, of category numbers, with -1 for an unread case."""
    powers = (PLAIN, LINEAR, QUADRATIC) if ordered or categories == 2 else (PLAIN,)
    pairs = []
    for first, second in combinations(range(len(readers)), 2):
        both = (ratings[first] >= 0) & (ratings[second] >= 0)
        kappas = [UNDEFINED] * 3
        if both.any():
            numbers = np.unique(patients[both], return_inverse=True)[1]
            counts = counts_by_patient(numbers, (categories, categories), ratings[first, both], ratings[second, both])
            for power in powers:
                kappas[power] = over_patients(Jackknife.of(partial(cohen, power=power), counts)).skewed_estimate()
        pairs.append(Pair((readers[first], readers[second]), int(both.sum()), *kappas))
    return pairs


def fleiss(ratings: np.ndarray, patients: np.ndarray, categories: int) -> Jackknife:
    """Every case with two or more ratings weighs the same, so a full table gives Fleiss's own value."""
    votes = np.stack([(ratings == category).sum(axis=0) for category in range(categories)], axis=1)
    usable = votes.sum(axis=1) >= 2
    votes, count = votes[usable], votes[usable].sum(axis=1, keepdims=True)
    agreeing = (votes * (votes - 1)).sum(axis=1, keepdims=True) / (count * (count - 1))
    present, numbers = np.unique(patients[usable], return_inverse=True)
    sums = np.zeros((max(len(present), 1), 1 + categories))
    np.add.at(sums, numbers, np.hstack([agreeing, votes / count]))

    def kappa(sums: np.ndarray) -> np.ndarray:
        means = sums / sums[..., 1:].sum(axis=-1, keepdims=True)
        by_chance = (means[..., 1:] ** 2).sum(axis=-1)
        return np.asarray((means[..., 0] - by_chance) / (1 - by_chance))

    return Jackknife.of(kappa, sums)


def band(kappa: float | None) -> str:
    """Bands end at 0.2, 0.4, 0.6, 0.8 and 1, judged on the two decimals that are shown."""
    return "" if kappa is None else _BANDS[sum(round(kappa, 2) > end for end in (0.2, 0.4, 0.6, 0.8))]
