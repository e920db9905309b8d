"""How a study's cases came to be scored, or left out."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from ..learning.plan import Plan
from ..study.folds import TEST, TRAIN
from .tables import Table

_SHARED_BY = 3


@dataclass(frozen=True)
class Flow:
    imported: int
    exclusions: dict[str, list[str]]
    """The cases, by the reason."""
    partitions: Table

    @property
    def table(self) -> Table:
        return Table(["case", "reason"], [[case, why] for why, cases in self.exclusions.items() for case in cases])


def flow_of(plan: Plan) -> Flow:
    exclusions = defaultdict(list)
    prepared = {case.id for case in plan.prepared.cases}
    unusable = [case for case in plan.prepared.set_aside if case not in prepared]
    reasons = {p.case: p.problem for p in reversed(plan.prepared.problems) if p.effect == "set aside"}
    counts = Counter(reasons.values())
    for case in unusable:
        # A reason may name a source file or a patient, and the report gets passed on. One that many share does not.
        reason = reasons.get(case, "")
        is_general = counts[reason] >= _SHARED_BY and not set(reason) & set("/\\")
        exclusions[reason if is_general else "It could not be imported or prepared: problems.csv says why."].append(
            case
        )
    for problem in plan.left_out:
        exclusions[problem.problem].append(problem.case)
    folds, rows = plan.folds, []
    sides = {TRAIN: "Training only", **{index: f"Fold {name}" for index, name in enumerate(folds.names)}, TEST: "Test"}
    if len(folds.names) == 1:
        sides[0] = "Calibration"
    for name, members in [*((name, folds.of_case == side) for side, name in sides.items()), ("All", plan.labels >= 0)]:
        if members.any() and (name == "All" or not members.all()):
            counts = np.bincount(plan.labels[members], minlength=len(plan.classes)).tolist()
            rows.append([name, int(members.sum()), len(set(folds.patients[members])), *counts])
    partitions = Table(["Partition", "Cases", "Patients", *(f"Label {name}" for name in plan.classes)], rows)
    return Flow(len(prepared) + len(unusable), dict(exclusions), partitions)
