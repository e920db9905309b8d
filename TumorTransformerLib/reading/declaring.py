"""Checks that a reader study can answer the question that it declares."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from ..errors import InputError, Problem, listing
from ..study.cases import text_key
from ..study.ordered_categories import category_key
from .ratings import MOST_READERS
from .rounds import CROSSOVER_WASHOUT_DAYS, TWO_SIDED_ENDPOINTS, Design, Endpoint, Item, Reference, Schedule
from .sampling import stratum_of
from .scales import Scale

_MOST_WASHOUT_DAYS = 3650
_MOST_NAME_BYTES = 60


def reader_names(readers: Sequence[str]) -> list[str]:
    names = [" ".join(name.split()) for name in readers]
    if not 1 <= len(names) <= MOST_READERS:
        raise InputError(f"There are {len(names)} readers.", f"Name 1 to {MOST_READERS}.")
    if "" in names or len(set(map(text_key, names))) < len(names):
        raise InputError(f"The readers {listing(names)} hold an empty or a repeated name.", "Name each once.")
    if long := [name for name in names if len(name.encode()) > _MOST_NAME_BYTES]:
        raise InputError(f"The name {long[0]} is longer than {_MOST_NAME_BYTES} bytes.", "Shorten it.")
    return names


def declare(
    scale: Scale,
    lesions: Sequence[Item],
    reference: Reference,
    endpoint: Endpoint,
    positive: Sequence[str] | None,
    schedule: Schedule,
    washout_days: float | None,
) -> tuple[Design, list[Item], list[Problem]]:
    """The design, the lesions that have the truth which its endpoint needs, and those that lack it."""
    for value, kind in ((reference, Reference), (endpoint, Endpoint), (schedule, Schedule)):
        if value not in get_args(kind):
            raise InputError(f"'{value}' is not a choice here.", f"Choose from {listing(get_args(kind))}.")
    if washout_days is None:
        washout_days = CROSSOVER_WASHOUT_DAYS if schedule == "crossover" else 0
    if not 0 <= washout_days <= _MOST_WASHOUT_DAYS:
        raise InputError(f"A washout of {washout_days:g} days cannot be kept.", f"Give 0 to {_MOST_WASHOUT_DAYS}.")
    calls = _positive_categories(scale, positive)
    # With two plain classes the label is the outcome itself, and may be about something other than malignancy.
    graded = len(scale.categories) > 2 or scale.is_birads
    from_pathology = reference != "panel" and graded and any(item.malignant is not None for item in lesions)
    design = Design(reference, endpoint, calls, from_pathology and bool(calls), schedule, washout_days)
    _require_answerable(design, scale)

    def has_truth(item: Item) -> bool:
        return design.is_positive(item) is not None if endpoint in TWO_SIDED_ENDPOINTS else bool(item.label)

    by_pathology = design.outcome_from_pathology and endpoint in TWO_SIDED_ENDPOINTS
    lacking = InputError(
        "Its pathology is neither benign nor malignant." if by_pathology else "It has no label.",
        "Fill that in, if it is to be read.",
    )
    eligible = [item for item in lesions if has_truth(item)]
    problems = [lacking.about(item.cases[0]) for item in lesions if not has_truth(item)]
    return replace(design, eligible=dict(Counter(map(stratum_of, eligible)))), eligible, problems


def require_enough(design: Design, sample: Sequence[Item]) -> None:
    """An interval leaves out one patient at a time, so each side that the endpoint needs must have two."""
    sides = {"auc": (True, False), "sensitivity": (True,), "specificity": (False,)}.get(design.endpoint, (None,))
    for side in sides:
        if len({item.patient for item in sample if side in (None, design.is_positive(item))}) < 2:
            which = {True: "positive ", False: "negative ", None: ""}[side]
            raise InputError(
                f"The sample has fewer than two {which}patients, so it cannot give the {design.endpoint}.",
                "Draw more lesions, or check the study's labels and pathology.",
            )


def _positive_categories(scale: Scale, positive: Sequence[str] | None) -> list[str]:
    if not positive:
        calls = [name for name in scale.categories if scale.is_birads and category_key(name) >= "4"]
        return calls if len(calls) < len(scale.categories) else []
    if unknown := [name for name in positive if scale.number_of(name) < 0]:
        raise InputError(f"There is no category {listing(unknown)}.", f"Choose from {listing(scale.categories)}.")
    numbers = sorted({scale.number_of(name) for name in positive})
    if scale.is_graded:
        numbers = list(range(numbers[0], len(scale.categories)))
    if len(numbers) == len(scale.categories):
        raise InputError("Every category would count as positive.", "Leave the lowest one out of --positive.")
    return [scale.categories[number] for number in numbers]


def _require_answerable(design: Design, scale: Scale) -> None:
    two_sided = design.endpoint in TWO_SIDED_ENDPOINTS
    if two_sided and not design.positive:
        raise InputError(
            f"The {design.endpoint} needs to know which of {listing(scale.categories)} count as positive.",
            "Name them with --positive, or take the accuracy as the endpoint.",
        )
    if design.endpoint == "auc" and not scale.is_graded:
        raise InputError(
            "An AUC needs three or more ordered categories to serve as scores.",
            "Give their order, or take the sensitivity, the specificity or the accuracy as the endpoint.",
        )
    if scale.is_birads and design.reference != "panel" and not (two_sided and design.outcome_from_pathology):
        raise InputError(
            f"This {design.endpoint} would be judged against BI-RADS labels, which come from readers, "
            f"not from {design.reference}.",
            "Declare the reference as `panel`, or give the study a `pathology` column of benign and malignant "
            "and take the AUC, the sensitivity or the specificity.",
        )
