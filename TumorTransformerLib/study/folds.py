"""Who is scored by which model: stratified folds that never split a patient."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import DisjointSet

from ..errors import InputError, Problem, listing
from ..imaging.likeness import near_copies
from ..imaging.scaling import natural_order
from .cases import id_key, view_key
from .prepared import PreparedCase

TEST = -1
"""In place of a fold: no model trains on the case."""
TRAIN = -2
"""In place of a fold: every model trains on the case, or on its patient."""


@dataclass(frozen=True)
class Folds:
    names: list[str]
    of_case: np.ndarray
    """The fold that holds each case out, or TEST or TRAIN."""
    patients: np.ndarray
    """The same number for cases of one patient, or that share an image."""
    problems: list[Problem]

    def name_of(self, index: int) -> str:
        fold = int(self.of_case[index])
        return {TEST: "test", TRAIN: "train"}.get(fold) or self.names[fold]

    @property
    def scored(self) -> np.ndarray:
        """The cases whose predictions are reported: the test split if there is one, else all."""
        test = self.of_case == TEST
        return np.flatnonzero(test if test.any() else ~test)

    def training(self, fold: int) -> np.ndarray:
        return np.flatnonzero((self.of_case != fold) & (self.of_case != TEST))

    @property
    def leaking(self) -> np.ndarray:
        """For each case, whether a model that scores it has learned from its patient. Only a supplied column leaks."""
        sides = defaultdict(set)
        rows = list(zip(self.patients.tolist(), self.of_case.tolist(), strict=True))
        for patient, side in rows:
            sides[patient].add(side)
        return np.array([side != TRAIN and bool(sides[patient] - {side, TEST}) for patient, side in rows])


def lesion_key(case: PreparedCase) -> str:
    """The same for pictures that are views of one lesion."""
    return view_key(case.patient, case.lesion) or f"case {case.id}"


def copies(cases: Sequence[PreparedCase]) -> list[tuple[int, int]]:
    """The pairs of cases that share an image, also one that was resampled, rescaled or saved again."""
    owners = [index for index, case in enumerate(cases) for _ in case.findings.perceptual_hashes]
    hashes = [text for case in cases for text in case.findings.perceptual_hashes]
    pairs = {(owners[one], owners[other]) for one, other in near_copies(hashes, hashes)}
    first: dict[str, int] = {}
    pairs |= {
        (first.setdefault(h, index), index) for index, case in enumerate(cases) for h in case.findings.image_hashes
    }
    return sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})


def patient_groups(
    cases: Sequence[PreparedCase], views: bool = False, tied: Iterable[tuple[int, int]] = ()
) -> np.ndarray:
    """Join cases by patient ID, by identical images, with `views` by lesion, and any pairs that are `tied`.

    Numbered by case ID, so row order does not matter.
    """
    groups = DisjointSet(range(len(cases)))
    for pair in tied:
        groups.merge(*pair)
    first: dict[str, int] = {}
    for index, case in enumerate(cases):
        patient = f"patient {id_key(case.patient) or case.id}"
        for tie in [*case.findings.image_hashes, patient, *[lesion_key(case)] * views]:
            groups.merge(first.setdefault(tie, index), index)
    numbers = np.zeros(len(cases), int)
    for number, members in enumerate(sorted(groups.subsets(), key=lambda members: min(cases[m].id for m in members))):
        numbers[list(members)] = number
    return numbers


def make_folds(cases: Sequence[PreparedCase], patients: np.ndarray, count: int, seed: int) -> Folds:
    """Use the table's `split` and `fold` columns where it has them, as they are even if they leak."""
    splits = {case.split for case in cases}
    held_out = next((split for split in ("test", "val") if split in splits), None)
    test = np.array([case.split == held_out for case in cases])
    pool = [case for case, is_test in zip(cases, test, strict=True) if not is_test]
    of_case = np.full(len(cases), TEST)
    if count == 1:
        if not held_out:
            raise InputError(
                "One fold leaves no case to score the model on.",
                "Give at least 2 folds, or mark cases as test in a `split` column.",
            )
        names = ["val"]
        of_case[~test] = [0 if case.split == "val" else TRAIN for case in pool]
    elif any(case.fold for case in pool):
        names = _supplied_names(pool)
        of_case[~test] = [names.index(id_key(case.fold)) for case in pool]
    elif (available := len(np.unique(patients[~test]))) < count:
        raise InputError(
            f"There are {available} patients to train on, too few for {count} folds.",
            "Add cases, or lower --folds.",
        )
    else:
        names = [str(number + 1) for number in range(count)]
        of_case[~test] = stratified_folds([case.label for case in pool], patients[~test], count, seed)
    folds = Folds(names, of_case, patients, [])
    _require_every_class(cases, folds)
    members = defaultdict(list)
    for index, patient in enumerate(patients.tolist()):
        members[patient].append(index)
    for group in members.values():
        is_split = len(set(of_case[group])) > 1
        folds.problems.extend(_leaks(cases, folds, group) if is_split else _shared_images([cases[i] for i in group]))
    return folds


def _leaks(cases: Sequence[PreparedCase], folds: Folds, group: list[int]) -> list[Problem]:
    across = {
        side: listing(f"{cases[other].id} ({folds.name_of(other)})" for other in group if folds.of_case[other] != side)
        for side in set(folds.of_case[group])
    }
    return [
        Problem(
            cases[index].id,
            f"The supplied split leaks: this case ({folds.name_of(index)}) shares a patient or an image with "
            f"{across[folds.of_case[index]]}.",
            "The split was used as it is. Move them to one side, or report the figure without the leaking cases.",
            "review",
        )
        for index in group
    ]


def _supplied_names(cases: Sequence[PreparedCase]) -> list[str]:
    if blank := [case.id for case in cases if not case.fold]:
        raise InputError(f"The `fold` column is empty for {listing(blank)}.", "Fill it in, or remove the column.")
    names = sorted({id_key(case.fold) for case in cases}, key=natural_order)
    if len(names) < 2:
        raise InputError("The `fold` column names only one fold.", "Give at least two, or remove the column.")
    return names


def stratified_folds(labels: ArrayLike, patients: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Deal patients out, those with most lesions first, each to the fold that has least of their classes."""
    numbers, group_of_case = np.unique(patients, return_inverse=True)
    classes, class_of_case = np.unique(labels, return_inverse=True)
    shares = np.zeros((len(numbers), len(classes)))
    np.add.at(shares, (group_of_case, class_of_case), 1)
    sizes = shares.sum(axis=1)
    shares /= shares.sum(axis=0)
    filled, cases_in = np.zeros((count, len(classes))), np.zeros(count)
    fold_of_group = np.zeros(len(numbers), int)
    for group in sorted(np.random.default_rng(seed).permutation(len(numbers)), key=lambda g: -shares[g].max()):
        fold = np.lexsort((cases_in, (filled @ shares[group]).round(12)))[0]
        fold_of_group[group] = fold
        filled[fold] += shares[group]
        cases_in[fold] += sizes[group]
    return np.asarray(fold_of_group[group_of_case])


def _require_every_class(cases: Sequence[PreparedCase], folds: Folds) -> None:
    counts = Counter(case.label for case in cases)
    for fold in range(len(folds.names)):
        if unseen := sorted(counts.keys() - {cases[index].label for index in folds.training(fold)}):
            ids = listing(case.id for case in cases if case.label == unseen[0])
            raise InputError(
                f"One fold would have no patient of class '{unseen[0]}' ({ids}) to train on.",
                "Check the label's spelling. A class needs two patients at the very least: add some, or merge classes.",
            )


def _shared_images(group: Sequence[PreparedCase]) -> list[Problem]:
    """Name cases that only an identical image ties together."""
    if len({id_key(case.patient) or lesion_key(case) for case in group}) == 1:
        return []
    remedy = "They were kept in one fold. Remove any duplicate, or give them one `patient`."
    return [
        Problem(
            case.id,
            f"It shares an image with {listing((o.id for o in group if o is not case), total=len(group) - 1)}.",
            remedy,
            "review",
        )
        for case in group
    ]
