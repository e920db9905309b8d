"""Which cases train and score which fold. Needs no torch."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..errors import InputError, Problem, listing
from ..files import digest
from ..imaging.scaling import natural_order
from ..study.cases import id_key
from ..study.folds import TEST, Folds, copies, make_folds, patient_groups
from ..study.ordered_categories import category_key, natural_scale
from ..study.prepared import Prepared, PreparedCase
from .recipes import Recipe

MOST_CLASSES = MOST_FOLDS = 100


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
    copies: list[tuple[PreparedCase, PreparedCase]] = field(default_factory=list)
    """The prepared cases that share an image, or nearly."""

    @property
    def fingerprint(self) -> str:
        rows = [(case.id, case.key, case.label) for case in self.cases]
        patients = [self.group_of[case.id] for case in self.cases]
        parts = [rows, self.folds.of_case.tolist(), patients, self.prepared.settings.to_json()]
        pretraining = [[case.key for case in cases] for cases in self.pretrained_on]
        malignant = [case.malignant for case in self.cases] if self.recipe.model == "birads" else []
        # Runs from before classes were ordered by their scale keep their fingerprint, unless that moved a class.
        order = self.classes * (self.classes != sorted(self.classes, key=natural_order))
        return digest(*parts, *(part for part in (pretraining, malignant, order) if any(part)))

    @property
    def pathology(self) -> np.ndarray:
        """For each case: 1 for malignant, 0 for benign, and -1 where unknown."""
        return np.array([-1 if case.malignant is None else int(case.malignant) for case in self.cases])

    @cached_property
    def group_of(self) -> dict[str, int]:
        """The patient group of every prepared case, by its ID. Near copies do not count here."""
        return groups_by_id(self.prepared, [])

    def unlabelled(self, fold: int) -> list[PreparedCase]:
        """The cases without a label that this fold's model may learn from."""
        held_out = [case for case, side in zip(self.cases, self.folds.of_case, strict=True) if side in (fold, TEST)]
        splits = {"test", *(["val"] if self.folds.names == ["val"] else [])}
        splits |= {self.cases[index].split for index in np.flatnonzero(self.folds.of_case == TEST)}
        held_out += [case for case in self.prepared.cases if case.split in splits]
        cases = sorted((case for case in self.prepared.cases if not case.label), key=lambda case: case.id)
        held_out += [case for case in cases if id_key(case.fold) == self.folds.names[fold]]
        group_of = groups_by_id(self.prepared, self.copies)
        barred = {group_of[case.id] for case in held_out}
        usable = (case for case in cases if not missing_sequences(self.prepared, case, self.recipe))
        return [case for case in usable if group_of[case.id] not in barred]

    @cached_property
    def pretrained_on(self) -> list[list[PreparedCase]]:
        """For each fold, if this method learns from unlabelled cases."""
        return [self.unlabelled(fold) for fold in range(len(self.folds.names)) if self.recipe.model == "pg3d"]


def copies_in(prepared: Prepared) -> list[tuple[PreparedCase, PreparedCase]]:
    everyone = sorted(prepared.cases, key=lambda case: case.id)
    return [(everyone[first], everyone[second]) for first, second in copies(everyone)]


def groups_by_id(prepared: Prepared, tied: list[tuple[PreparedCase, PreparedCase]]) -> dict[str, int]:
    position = {case.id: index for index, case in enumerate(prepared.cases)}
    pairs = [(position[first.id], position[second.id]) for first, second in tied]
    return dict(zip(position, patient_groups(prepared.cases, prepared.has_views, pairs).tolist(), strict=True))


def scale_steps(classes: Collection[str]) -> list[int] | None:
    """Where each class stands on its scale. None if the classes have no order of their own."""
    scale = natural_scale(classes)
    return [scale.index(category_key(name)) for name in classes] if scale else None


def missing_sequences(prepared: Prepared, case: PreparedCase, recipe: Recipe) -> InputError | None:
    """Why this recipe cannot use the case, if it cannot."""
    missing = prepared.missing(case)
    if missing and recipe.as_published:
        return InputError(
            f"It lacks {listing(missing)}, and the paper's recipe needs every sequence.",
            "Add it, or use another recipe.",
        )
    return None


def check_options(fold_count: int, seed: int) -> None:
    if not 1 <= fold_count <= MOST_FOLDS or seed < 0:
        raise InputError(
            f"{fold_count} folds with seed {seed} will not do.", f"Give 1 to {MOST_FOLDS} folds, and a seed from 0."
        )


def make_plan(prepared: Prepared, recipe: Recipe, fold_count: int, seed: int) -> Plan:
    everyone = sorted(prepared.cases, key=lambda case: case.id)
    no_label = InputError("It has no label.", "Add one to train on it.")
    reasons = [missing_sequences(prepared, case, recipe) if case.label else no_label for case in everyone]
    left_out = [reason.about(case.id) for case, reason in zip(everyone, reasons, strict=True) if reason]
    cases = [case for case, reason in zip(everyone, reasons, strict=True) if reason is None]
    classes = sorted({case.label for case in cases}, key=natural_order)
    if steps := scale_steps(classes):
        classes = [name for _, name in sorted(zip(steps, classes, strict=True))]
    if not 2 <= len(classes) <= MOST_CLASSES:
        example = f" {left_out[0]}" if left_out and not cases else ""
        raise InputError(
            f"Training needs 2 to {MOST_CLASSES} classes, and the usable cases have {len(classes)}.{example}",
            "Check the label column (`import --label`) and problems.csv.",
        )
    # Unlabelled cases still tie patients together.
    group_of = groups_by_id(prepared, copied := copies_in(prepared))
    folds = make_folds(cases, np.array([group_of[case.id] for case in cases]), fold_count, seed)
    labels = np.array([classes.index(case.label) for case in cases])
    return Plan(prepared, recipe, seed, cases, classes, labels, folds, left_out, copied)


def scoring_folds(plan: Plan, index: int) -> list[int]:
    fold = int(plan.folds.of_case[index])
    return list(range(len(plan.folds.names))) if fold == TEST else [fold]
