"""Which of a study's patients a model has learned from, and so which of its folds may score them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError
from ..imaging.likeness import near_copies
from ..study.folds import TRAIN, patient_groups
from ..study.prepared import Prepared, PreparedCase
from .plan import missing_sequences
from .saved import SavedModel, salted


@dataclass(frozen=True)
class Acquaintance:
    case: PreparedCase
    held_out_by: int | None = None
    seen: str = ""
    """How the model knows this patient. Empty for a stranger."""
    refusal: InputError | None = None
    """Why no fold may score the case."""

    def folds(self, model: SavedModel) -> list[int]:
        return list(range(len(model.folds))) if self.held_out_by is None else [self.held_out_by]


def recognise(model: SavedModel, prepared: Prepared) -> list[Acquaintance]:
    """For each prepared case. What is known of one case holds for all of its patient's."""
    patients = patient_groups(prepared.cases, prepared.has_views).tolist()
    exact: dict[int, set[int]] = defaultdict(set)
    near: dict[int, set[int]] = defaultdict(set)
    pretrained, unlabelled = set(), set(model.pretrained_on)
    for case, patient, resembled in zip(prepared.cases, patients, _resembled(model, prepared.cases), strict=True):
        exact[patient] |= model.folds_that_held_out(case)
        near[patient] |= resembled
        if unlabelled.intersection(salted(model.salt, case)):
            pretrained.add(patient)

    known = []
    for case, patient in zip(prepared.cases, patients, strict=True):
        sides = exact[patient] or near[patient]
        fold = min(sides) if len(sides) == 1 and TRAIN not in sides else None
        seen = "The model trained on this patient" if exact[patient] else ""
        if not seen and patient in pretrained:
            seen = "The model was pretrained on this patient, without a label"
        elif not seen and sides:
            seen = "The model learned from a near copy of this patient's images"
        refusal = missing_sequences(prepared, case, model.recipe)
        if case.id in prepared.without_scans:
            refusal = InputError("Its scans are no longer where cohort.csv says.", "Put them back, or import again.")
        elif TRAIN in exact[patient]:
            refusal = InputError(
                "The model trained on its patient, and has no fold that held that patient out.",
                "To score training patients, train with several folds and no leaking split.",
            )
        elif len(exact[patient]) > 1:
            refusal = InputError(
                "Its patient has images in several training folds, so every fold's model has seen them.",
                "Train again with the `patient` column of this study.",
            )
        known.append(Acquaintance(case, fold, seen, refusal))
    return known


def _resembled(model: SavedModel, cases: Sequence[PreparedCase]) -> list[set[int]]:
    """For each case, the folds that held out the training images that its own are near copies of."""
    owners = [index for index, case in enumerate(cases) for _ in case.findings.perceptual_hashes]
    hashes = [text for case in cases for text in case.findings.perceptual_hashes]
    sides = list(model.likenesses.values())
    found: list[set[int]] = [set() for _ in cases]
    for mine, theirs in near_copies(hashes, list(model.likenesses)):
        found[owners[mine]].add(sides[theirs])
    return found
