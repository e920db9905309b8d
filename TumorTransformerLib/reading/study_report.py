"""A reader study's page: the verdict on its endpoint, its design, its cautions and its tables."""

from collections import Counter

import numpy as np

from ..errors import listing
from . import behaviour, performance
from .pack import CONDITIONS
from .page import Page, Row, Section, shown
from .reads import UNKNOWN, Reads
from .rounds import TWO_SIDED_ENDPOINTS
from .sampling import stratum_of

_FEW_READERS = 5


def study_page(reads: Reads) -> Page:
    sections = [behaviour.completeness_section(reads), _sample_section(reads)]
    if len(reads.counted):
        sections = [
            performance.endpoint_section(reads),
            performance.measures_section(reads),
            *sections,
            *behaviour.agreement_sections(reads),
            behaviour.following_section(reads),
            behaviour.changes_section(reads),
            behaviour.crossings_section(reads),
            performance.categories_section(reads),
        ]
    return Page("Reader study", _verdict(reads), _facts(reads), _cautions(reads), sections)


def answer_rows(reads: Reads) -> list[Row]:
    """A row per read, for any other analysis."""
    items, categories = list(reads.round.items.values()), reads.scale.categories
    return [
        {
            "reader": reads.readers[reader],
            "condition": CONDITIONS[condition],
            "code": reads.codes[lesion],
            "case": "; ".join(items[lesion].cases),
            "patient": items[lesion].patient,
            "label": items[lesion].label,
            "positive": None if reads.outcomes[lesion] == UNKNOWN else reads.outcomes[lesion],
            "suggested": categories[reads.suggested[lesion]],
            "answer": categories[reads.answers[condition, reader, lesion]],
            "seconds": reads.seconds[condition, reader, lesion],
        }
        for condition, reader, lesion in np.argwhere(reads.answers != UNKNOWN)
    ]


def _verdict(reads: Reads) -> str:
    if not len(reads.counted):
        return f"No reader has yet read {reads.fewest_reads} lesions both ways, so there is no result."
    measure = reads.measures()[reads.design.endpoint]
    mean = performance.compare(reads, measure)[0]
    interim = "" if reads.both.all() else "Reading is not complete. "
    if mean.change.value is None:
        return f"{interim}{measure.title} is undefined for the lesions read so far."
    change = (
        f"{interim}{measure.title}, as the mean of the readers, was {mean.unaided.value:.3f} unaided and "
        f"{mean.aided.value:.3f} aided: a change of {shown(mean.change)}"
    )
    if mean.change.low is None or mean.change.high is None:
        return f"{change}. It has no interval, which takes two readers and answers that vary."
    finding = "higher" if mean.change.low > 0 else "lower" if mean.change.high < 0 else "not clearly different"
    p = shown(mean.cells()["p"])
    return f"{change}, p {'= ' * p[0].isdigit()}{p}. With the model it was {finding}."


def _facts(reads: Reads) -> list[str]:
    design = reads.design
    washout = f"a washout of at least {design.washout_days:g} days" if design.washout_days else "no washout"
    schedule = (
        f"Each reader read one half unaided and the other aided, and then, after {washout}, the reverse."
        if design.schedule == "crossover"
        else f"Each reader read all lesions unaided, and then, after {washout}, aided"
        + (", seeing their own first answer." if reads.round.pack.shows_first_answer else ".")
    )
    by_pathology = design.outcome_from_pathology and design.endpoint in TWO_SIDED_ENDPOINTS
    reference = (
        f"The reference standard ({design.reference}) and the endpoint were declared before reading began. "
        f"The endpoint is judged by the study's {'pathology' if by_pathology else 'label'} column."
    )
    if design.positive:
        truth = "malignant" if design.outcome_from_pathology else "labelled so"
        reference += f" A call of {listing(design.positive)} is positive, and right if the lesion is {truth}."
    return [
        f"Readers: {len(reads.readers)}. Lesions: {len(reads.codes)}, of {reads.patients.max() + 1} patients, drawn "
        f"{'from the test split ' * design.test_split}with seed {reads.round.seed} before the model was asked. "
        f"{schedule} Every pass had its own random order, "
        "and was locked before the next began. A patient whose images the model had trained on got the suggestion "
        "of the fold that held that patient out. A model that uses a drawn lesion was given the study's.",
        reference,
    ]


def _cautions(reads: Reads) -> list[str]:
    design = reads.design
    too_few = [name for name in reads.readers if name not in reads.counted_names]
    unread = int((reads.answers == UNKNOWN).sum())
    cautions = {
        f"{unread} of {reads.answers.size} reads are missing.": unread,
        f"Left out, with fewer than {reads.fewest_reads} lesions read both ways: {listing(too_few, 100)}.": too_few,
        f"{listing(design.reference_readers, 100)} helped to make the labels or the reference. "
        "Such readers are partly judged against their own opinion.": design.reference_readers,
        "The sample is enriched: it does not have the study's mix of categories. Accuracy, kappa and every share of "
        "right calls depend on that mix, and so do the AUC, sensitivity and specificity of a positive call.": (
            design.drawn < sum(design.eligible.values())
        ),
        f"{design.drawn - len(reads.codes)} drawn lesions could not be packed or had no suggestion, and were not "
        "read. The round's problems.csv names them.": design.drawn > len(reads.codes),
        "The aided read always came second, so a second look counts as an effect of the model.": (
            design.schedule == "sequential"
        ),
        "With no washout, readers may remember the suggestions of the first session.": (
            design.schedule == "crossover" and not design.washout_days
        ),
        f"With fewer than {_FEW_READERS} readers, intervals say little about other readers.": (
            0 < len(reads.counted) < _FEW_READERS
        ),
    }
    return [caution for caution, applies in cautions.items() if applies]


def _sample_section(reads: Reads) -> Section:
    drawn = Counter(map(stratum_of, reads.round.items.values()))
    strata = sorted(reads.design.eligible, key=reads.scale.number_of)
    rows: list[Row] = [{"Stratum": s, "Eligible": reads.design.eligible[s], "In the sample": drawn[s]} for s in strata]
    note = "Unless the study holds consecutive patients, even its whole mix is not that of a clinic."
    return Section("sample", "The sample", rows, note)
