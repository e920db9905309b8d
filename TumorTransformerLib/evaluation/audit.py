"""What would flatter a run's figures, looked for before it trains. Needs no torch."""

from collections import defaultdict
from dataclasses import astuple, dataclass
from typing import Literal

import numpy as np

from ..errors import listing
from ..imaging.geometry import Grid
from ..learning.plan import Plan
from ..study.cases import id_key
from ..study.folds import TEST, lesion_key
from ..study.history import LateEdit, Showing, late_edits, read_history
from ..study.prepared import PreparedCase
from .confounders import Association, associations
from .factors import factors_of
from .tables import Table

Kind = Literal["leak", "copies", "conflict", "small class", "confounder", "late edits", "not checked"]
_NAMED = 4


@dataclass(frozen=True)
class Finding:
    kind: Kind
    text: str
    groups: tuple[tuple[str, ...], ...] = ()
    """The cases that it is about, in sets that belong together."""

    def __str__(self) -> str:
        named = listing(
            (" + ".join(group[:_NAMED]) + " + ..." * (len(group) > _NAMED) for group in self.groups), _NAMED
        )
        return f"{self.text} Cases: {named}." if self.groups else self.text


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]
    associations: list[Association]
    """Every factor that was tested, whether it confounds or not."""
    edits: list[LateEdit]
    history: list[Showing]

    @property
    def lines(self) -> list[str]:
        lines = [f"Audit, {finding.kind}: {finding}" for finding in self.findings]
        return lines or ["The audit found no leak, copy, conflicting label, small class or confounder."]


def audit_plan(plan: Plan) -> Audit:
    factors = [factor for factor in factors_of(plan.prepared, plan.cases) if factor.of_acquisition]
    tested = associations(factors, "the label", plan.labels, plan.folds.patients)
    if len(set(zip(plan.labels, plan.pathology, strict=True))) > 2:
        tested += associations(factors, "malignancy", plan.pathology, plan.folds.patients)
    source = plan.prepared.source
    history = read_history(source.study) if source else []
    edits = late_edits(history, source.states) if source else []

    findings = [*_ties(plan), *_conflicts(plan), *_small_classes(plan)]
    for found in tested:
        if found.confounds:
            text = f"'{found.factor}' alone predicts {found.outcome} (AUC {found.auc:.2f}, p = {found.p:.2g})."
            findings.append(Finding("confounder", f"{text} The model may learn that in place of the lesion."))
    if edited := tuple(dict.fromkeys((edit.case,) for edit in edits)):
        text = "Cases were edited, added or excluded after predictions had been shown."
        findings.append(Finding("late edits", text, edited))
    if not source:
        text = "Prepared crops hold no site or scanner column, and no history of edits. Run `audit` on the study."
        findings.append(Finding("not checked", text))
    if not all(case.findings.appearance for case in plan.cases):
        findings.append(Finding("not checked", "These crops are too old to show near copies. Run `prepare` again."))
    return Audit(findings, tested, edits, history)


def audit_tables(audit: Audit) -> dict[str, Table]:
    findings = [[f.kind, f.text, "; ".join(group)] for f in audit.findings for group in f.groups or [()]]
    tested = [
        [a.factor, a.outcome, f"{a.auc:.2f}", f"{a.p:.2g}", "yes" if a.confounds else "no"] for a in audit.associations
    ]
    return {
        "audit": Table(["kind", "finding", "cases"], findings),
        "confounders": Table(["Factor", "Predicting", "AUC", "p", "Confounds"], tested),
        "edits": Table(["Case", "Change", "After"], [astuple(edit) for edit in audit.edits]),
    }


def _ties(plan: Plan) -> list[Finding]:
    members, folds = defaultdict(list), plan.folds
    for index, patient in enumerate(folds.patients.tolist()):
        members[patient].append(index)
    by_patient, by_image, together = [], [], []
    for group in members.values():
        sides = defaultdict(set)
        for index in group:
            sides[id_key(plan.cases[index].patient) or lesion_key(plan.cases[index])].add(folds.of_case[index])
        named = tuple(f"{plan.cases[index].id} ({folds.name_of(index)})" for index in group)
        if any(len(own) > 1 for own in sides.values()):
            by_patient.append(named)
        elif len(set(folds.of_case[group])) > 1:
            by_image.append(named)
        elif len(sides) > 1:
            together.append(tuple(plan.cases[index].id for index in group))
    kept = "It is used as it is, and the figures are also given without the leaking cases."
    findings = [
        Finding("leak", f"The supplied split puts a patient on two sides. {kept}", tuple(by_patient)),
        Finding("leak", f"The supplied split puts an image, or a near copy, on two sides. {kept}", tuple(by_image)),
        Finding(
            "copies",
            "An image, or a near copy, stands under several IDs. They count as one patient, and stay in one fold.",
            tuple(together),
        ),
    ]
    return [finding for finding in findings if finding.groups]


def _conflicts(plan: Plan) -> list[Finding]:
    used = {case.id for case in plan.cases}
    pairs = [(a, b) for a, b in plan.copies if {a.id, b.id} <= used and _same_place(a, b)]
    first: dict[str, PreparedCase] = {}
    pairs += [
        (first.setdefault(lesion_key(case), case), case)
        for case in plan.cases
        if case.patient or plan.prepared.has_views
    ]
    differing = {(f"{a.id} ({a.label})", f"{b.id} ({b.label})") for a, b in pairs if a.label != b.label}
    text = "One lesion has different labels. Correct them, or leave one case out."
    return [Finding("conflict", text, tuple(sorted(differing)))] if differing else []


def _same_place(first: PreparedCase, second: PreparedCase) -> bool:
    """One image may well hold two lesions with different labels."""
    (one, size), (other, other_size) = _place(first), _place(second)
    return bool((np.abs(one - other) <= np.minimum(size, other_size) / 8).all())


def _place(case: PreparedCase) -> tuple[np.ndarray, np.ndarray]:
    """The lesion's centre and size as shares of its scan, which a copy keeps whatever its header."""
    scan, crop = Grid.from_json(case.findings.reference_grid).canonical()[0], case.crop_grid
    centre_mm, size_mm = crop.centre_mm, crop.size_mm
    if box := case.findings.box:
        centre_mm = np.array([(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, centre_mm[2]])
        size_mm = np.array([size_mm[0], box[3] - box[1], box[2] - box[0]])
    return (scan.index_of(centre_mm) + 0.5) / scan.shape, size_mm / scan.size_mm


def _small_classes(plan: Plan) -> list[Finding]:
    findings, folds = [], plan.folds
    for index, name in enumerate(plan.classes):
        own = plan.labels == index
        patients = len(np.unique(folds.patients[own & (folds.of_case != TEST)]))
        if 0 < patients < len(folds.names):
            text = f"Class '{name}' has {patients} patients for {len(folds.names)} folds, so some folds score none."
            findings.append(Finding("small class", f"{text} Its figures are rough: add cases, or merge classes."))
        if not own[folds.scored].any():
            findings.append(Finding("small class", f"No scored case is of class '{name}', so it goes untested."))
    return findings
