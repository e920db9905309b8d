"""How well readers did without and with the model."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..evaluation.metrics import Estimate
from .figures import interval_figure, roc_figure
from .intervals import Inference, Jackknife, over_patients, over_readers_and_patients
from .page import PValue, Row, Section
from .reads import UNKNOWN, Measure, Reads

_MODEL = "Model alone"


@dataclass(frozen=True)
class Comparison:
    unaided: Estimate
    aided: Estimate
    change: Estimate
    p: float | None

    @classmethod
    def of(cls, measure: Measure, unaided: Inference, aided: Inference, change: Inference) -> "Comparison":
        span = measure.limits[1] - measure.limits[0]
        ends = unaided.skewed_estimate(measure.limits), aided.skewed_estimate(measure.limits)
        return cls(*ends, change.estimate((-span, span)), change.p)

    def cells(self) -> Row:
        p = None if self.p is None else PValue(self.p)
        return {"Unaided": self.unaided, "Aided": self.aided, "Change": self.change, "p": p}


def compare(reads: Reads, measure: Measure) -> tuple[Comparison, list[Comparison]]:
    """The readers' mean, and each reader."""
    scores: list[tuple[Jackknife, ...]] = []
    for first, second in zip(*reads.paired, strict=True):
        unaided, aided = reads.score(measure, first), reads.score(measure, second)
        scores.append((unaided, aided, aided - unaided))
    mean = Comparison.of(measure, *(over_readers_and_patients([own[part] for own in scores]) for part in range(3)))
    return mean, [Comparison.of(measure, *map(over_patients, own)) for own in scores]


def endpoint_section(reads: Reads) -> Section:
    measure = reads.measures()[reads.design.endpoint]
    mean, each = compare(reads, measure)
    names, comparisons = [*reads.counted_names, "Mean of readers"], [*each, mean]
    series = {"Unaided": [one.unaided for one in comparisons], "Aided": [one.aided for one in comparisons]}
    return Section(
        "endpoint",
        f"Main endpoint: {measure.title}",
        [{"Reader": name, **one.cells()} for name, one in zip(names, comparisons, strict=True)],
        "In brackets are 95% intervals. The mean's come from the Obuchowski-Rockette method with Hillis's degrees of "
        "freedom: readers and patients are both samples, and covariances come from leaving out one patient at a "
        "time. A single reader's are over patients only. Those of changes are symmetric, and the others are on the "
        "logit scale. There is none where answers never varied, or where a value rests on one patient. The mean's "
        "change is the study's one planned test; all else on this page is exploratory, and not corrected for "
        "multiple testing.",
        interval_figure(names, series, measure.title),
    )


def measures_section(reads: Reads) -> Section:
    measures = reads.measures()
    rows: list[Row] = [
        {
            "Measure": measure.title,
            **compare(reads, measure)[0].cells(),
            _MODEL: over_patients(reads.score(measure, reads.suggested)).skewed_estimate(measure.limits),
        }
        for measure in measures.values()
    ]
    note = "Means of readers. The model is scored by the category that it suggested, like a reader."
    figure = None
    if "auc" in measures:
        answers = {"Unaided": reads.paired[0], "Aided": reads.paired[1], _MODEL: reads.suggested[None]}
        curves = {title: _operating_points(reads, own) for title, own in answers.items()}
        figure = roc_figure(curves) if all(map(len, curves.values())) else None
        note += " Thin curves are readers, and thick ones their mean at each threshold."
    return Section("measures", "All measures", rows, note, figure)


def categories_section(reads: Reads) -> Section:
    """The paper's table by reader and category, with a test that suits paired reads."""
    numbers = np.arange(len(reads.scale.categories))
    targets = [
        (name, reads.labelled_as(number), numbers == number) for number, name in enumerate(reads.scale.categories)
    ]
    targets.append(("Positive call", reads.outcomes, reads.calls))
    rows = []
    for reader, answers in zip(reads.counted_names, reads.paired.swapaxes(0, 1), strict=True):
        for name, truth, calls in targets:
            known = (answers[0] != UNKNOWN) & (truth != UNKNOWN)
            right, present = (calls[answers] == truth)[:, known], truth[known] == 1
            row: Row = {
                "Reader": reader,
                "Category": name,
                "With": int(present.sum()),
                "Without": int((~present).sum()),
            }
            parts = {"Sensitivity": right[:, present], "Specificity": right[:, ~present], "Accuracy": right}
            for title, part in parts.items():
                unaided, aided = part.mean(axis=1).tolist() if part.size else (None, None)
                row |= {f"{title} unaided": unaided, f"{title} aided": aided, f"{title} p": mcnemar(*part)}
            rows += [row] * bool(known.any())
    note = (
        "Each category against all others, judged by the label, and the positive call, judged by the reference. "
        "With and Without count lesions. "
        "p is from McNemar's exact test, with one pair of reads a lesion."
    )
    if len(np.unique(reads.patients)) < len(reads.patients):
        note += " It treats a patient's lesions as independent, so it is somewhat too small here."
    return Section("categories", "By reader and category", rows, note)


def mcnemar(first: np.ndarray, second: np.ndarray) -> PValue | None:
    """Exact and two-sided, for whether each lesion was read right the first and the second time."""
    gained, lost = int((second & ~first).sum()), int((first & ~second).sum())
    return PValue(min(2 * special.bdtr(min(gained, lost), gained + lost, 0.5), 1)) if len(first) else None


def _operating_points(reads: Reads, answers: np.ndarray) -> np.ndarray:
    thresholds = np.arange(len(reads.scale.categories) + 1)[:, None]
    sides = [[own[(own != UNKNOWN) & (reads.outcomes == side)] for side in (0, 1)] for own in answers]
    return np.array([[(side >= thresholds).mean(axis=1) for side in own] for own in sides if all(map(len, own))])
