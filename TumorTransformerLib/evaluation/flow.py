"""How a study's cases came to be scored, or left out."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ..learning.plan import Plan
from ..study.folds import TEST, TRAIN
from .tables import Table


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
    # Those reasons name source files, which may carry a patient's name, and the report gets passed on.
    if unusable := [case for case in plan.prepared.set_aside if case not in prepared]:
        exclusions["It could not be imported or prepared: problems.csv says why."] = unusable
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
