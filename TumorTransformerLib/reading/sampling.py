"""Which lesions are read, and in which order. Nothing here knows what the model says."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import InputError, Problem, listing
from ..study.cases import Case, given, id_key
from ..study.folds import stratified_folds
from ..study.ordered_categories import category_key, is_malignant
from ..study.store import Study
from .pack import CONDITIONS, Pass
from .rounds import Design, Item
from .scales import Scale


def patient_of(study: Study, case: Case) -> str:
    """Without a `patient`, views of one lesion and lesions of one scan are still one person's."""
    if case.patient:
        return f"patient {id_key(case.patient)}"
    lesion = given(case.others.get("lesion", ""))
    return f"lesion {id_key(lesion)}" if lesion else f"scan {case.scans[study.reference_of(case)]}"


def lesions_of(study: Study, scale: Scale) -> tuple[list[Item], list[Problem]]:
    """The views of one lesion are read together, and count once."""
    views = defaultdict(list)
    for case in sorted(study.cases, key=lambda case: case.id):
        lesion, exam = (id_key(given(case.others.get(column, ""))) for column in ("lesion", "exam"))
        views[patient_of(study, case), exam, lesion, "" if lesion else case.id].append(case)
    items, problems = [], []
    for (patient, *_), cases in views.items():
        labels = {category_key(case.label): case.label for case in cases if case.label}
        outcomes = {is_malignant(case.others.get("pathology", "")) for case in cases} - {None}
        label = next(iter(labels.values()), "")
        if len(labels) > 1 or len(outcomes) > 1:
            problem = f"The views of its lesion ({listing(case.id for case in cases)}) differ in label or pathology."
            problems.append(Problem(cases[0].id, problem, "Give them the lesion's.", "set aside"))
        elif label and scale.number_of(label) < 0:
            problem = f"Its label '{label}' is not among the categories {listing(scale.categories)}."
            problems.append(Problem(cases[0].id, problem, "Add that category, if it is to be read.", "set aside"))
        else:
            items.append(
                Item([case.id for case in cases], patient, scale.spelling_of(label), next(iter(outcomes), None))
            )
    return items, problems


def stratum_of(item: Item) -> str:
    return item.label or ("malignant" if item.malignant else "benign")


def draw_sample(items: Sequence[Item], per_category: int | None, seed: int) -> list[Item]:
    """In random order, so that a case's number says nothing."""
    if per_category is not None and per_category < 1:
        raise InputError(f"A sample of {per_category} lesions a category is empty.", "Ask for 1 or more.")
    random, drawn, sample = np.random.default_rng([seed, 0]), Counter[str](), []
    for index in random.permutation(len(items)):
        drawn[stratum := stratum_of(items[index])] += 1
        if per_category is None or drawn[stratum] <= per_category:
            sample.append(items[index])
    # Common categories fill up first, which leaves the rare ones at the end.
    return [sample[index] for index in random.permutation(len(sample))]


def plan_passes(
    readers: Sequence[str], items: Mapping[str, Item], design: Design | None, seed: int
) -> dict[str, list[Pass]]:
    """A fresh order for every reader and pass. Without a design there is one pass, for annotation."""
    random, codes = np.random.default_rng([seed, 1]), np.array(list(items))

    def shuffled(codes: np.ndarray) -> list[str]:
        return list(random.permutation(codes).tolist())

    if design is None:
        return {reader: [Pass("unaided", shuffled(codes))] for reader in readers}
    if design.schedule == "sequential":
        return {
            reader: [Pass("unaided", shuffled(codes)), Pass("aided", shuffled(codes), design.washout_days)]
            for reader in readers
        }
    # Each session reads one half unaided and the other aided. A patient's lesions stay in one half.
    patients = np.array([item.patient for item in items.values()])
    half = stratified_folds([stratum_of(item) for item in items.values()], patients, 2, seed)
    return {
        reader: [
            Pass(
                condition,
                shuffled(codes[half == (number + session + step) % 2]),
                design.washout_days if (session, step) == (1, 0) else 0,
            )
            for session in range(2)
            for step, condition in enumerate(CONDITIONS)
        ]
        for number, reader in enumerate(readers)
    }
