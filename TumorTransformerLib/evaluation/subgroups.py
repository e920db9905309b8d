"""The model's figures within each site, age band and the like."""

import numpy as np

from .factors import UNKNOWN, Factor, factors_of
from .scores import Scores
from .tables import Table

LEAST_PATIENTS = 10
_MOST_LEVELS, _MOST_FACTORS = 8, 24
# A share's interval needs only the resamples' spread, which far fewer of them give.
_RESAMPLES = 400
# Larger numbers are dates or record numbers more often than measurements.
_LARGEST_MEASUREMENT = 10_000


def subgroups(scores: Scores) -> Table:
    plan, rows = scores.plan, []
    folds = Factor("fold", np.array([plan.folds.name_of(index) for index in scores.counted]), False)
    factors = factors_of(plan.prepared, [plan.cases[index] for index in scores.counted])
    for factor in [*sorted(factors, key=lambda factor: not factor.of_acquisition)[:_MOST_FACTORS], folds]:
        groups = _groups(factor, scores.patients)
        # A column with one class in each group is the label under another name.
        if len(groups) > 1 and any(len(set(scores.labels[members])) > 1 for members in groups.values()):
            for level, members in groups.items():
                figures = scores.among(members, _RESAMPLES)
                rows.append([factor.name, level, int(members.sum()), figures["auc"], figures["accuracy"]])
    return Table(["By", "Group", "Cases", "AUC", "Accuracy"], rows)


def _groups(factor: Factor, patients: np.ndarray) -> dict[str, np.ndarray]:
    values = factor.values
    if not factor.is_numeric:
        levels, counts = np.unique(values, return_counts=True)
        groups = {str(level): values == level for level in sorted(levels[np.argsort(-counts)[:_MOST_LEVELS]])}
    elif abs(middle := np.nanquantile(values, 0.5, method="lower")) < _LARGEST_MEASUREMENT:
        middle = middle if middle < np.nanmax(values) else np.nanmax(values[values < middle])
        groups = {f"up to {middle:.4g}": values <= middle, f"over {middle:.4g}": values > middle}
        groups[UNKNOWN] = np.isnan(values)
    else:
        return {}
    groups = {level: members for level, members in groups.items() if len(set(patients[members])) >= LEAST_PATIENTS}
    rest = ~np.any([np.zeros(len(values), bool), *groups.values()], axis=0)
    return groups | ({"all others": rest} if len(set(patients[rest])) >= LEAST_PATIENTS else {})
