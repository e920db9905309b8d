"""Which cases train and score which fold. Needs no torch."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError, Problem, listing
from ..files import digest
from ..imaging.scaling import natural_order
from ..study.folds import TEST, Folds, make_folds, patient_groups
from ..study.prepared import Prepared, PreparedCase
from .recipes import Recipe

MOST_CLASSES = 100


@dataclass(frozen=True)
class Plan:
    """Everything that decides a run's result."""

    prepared: Prepared
    recipe: Recipe
    seed: int
    cases: list[PreparedCase]
    classes: list[str]
    labels: np.ndarray
    folds: Folds
    left_out: list[Problem]

    @property
    def fingerprint(self) -> str:
        rows = [(case.id, case.key, case.label) for case in self.cases]
        return digest(rows, self.folds.of_case.tolist(), self.folds.patients.tolist(), self.prepared.settings.to_json())


def missing_sequences(prepared: Prepared, case: PreparedCase, recipe: Recipe) -> InputError | None:
    """Why this recipe cannot use the case, if it cannot."""
    missing = prepared.missing(case)
    if missing and recipe.as_published:
        return InputError(
            f"It lacks {listing(missing)}, and the paper's recipe needs every sequence.",
            "Add it, or use another recipe.",
        )
    return None


def make_plan(prepared: Prepared, recipe: Recipe, fold_count: int, seed: int) -> Plan:
    everyone = sorted(prepared.cases, key=lambda case: case.id)
    no_label = InputError("It has no label.", "Add one to train on it.")
    reasons = [missing_sequences(prepared, case, recipe) if case.label else no_label for case in everyone]
    left_out = [reason.about(case.id) for case, reason in zip(everyone, reasons, strict=True) if reason]
    used = [index for index, reason in enumerate(reasons) if reason is None]
    cases = [everyone[index] for index in used]
    classes = sorted({case.label for case in cases}, key=natural_order)
    if not 2 <= len(classes) <= MOST_CLASSES:
        example = f" {left_out[0]}" if left_out and not cases else ""
        raise InputError(
            f"Training needs 2 to {MOST_CLASSES} classes, and the usable cases have {len(classes)}.{example}",
            "Check the label column (`import --label`) and problems.csv.",
        )
    # Unlabelled cases still tie patients together.
    folds = make_folds(cases, patient_groups(everyone)[used], fold_count, seed)
    labels = np.array([classes.index(case.label) for case in cases])
    return Plan(prepared, recipe, seed, cases, classes, labels, folds, left_out)


def scoring_folds(plan: Plan, index: int) -> list[int]:
    fold = int(plan.folds.of_case[index])
    return list(range(len(plan.folds.names))) if fold == TEST else [fold]
