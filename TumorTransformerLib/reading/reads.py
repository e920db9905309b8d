"""A reader study's answers as arrays, and the measures that are taken of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .answers import Sheet
from .intervals import DIFFERENCE, SHARE, Jackknife, Statistic, counts_by_patient
from .kappa import PLAIN, QUADRATIC, cohen
from .pack import CONDITIONS
from .rounds import Design, Round

UNKNOWN = -1


@dataclass(frozen=True)
class Measure:
    title: str
    truth: np.ndarray
    truths: int
    statistic: Statistic
    """Of tables whose rows are the truth and whose columns are the answers."""
    limits: tuple[float, float] = SHARE


class Reads:
    """Arrays end in an axis of lesions. Categories are numbers, and UNKNOWN stands for what is missing."""

    def __init__(self, study: Round, design: Design) -> None:
        pack, items = study.pack, list(study.items.values())
        self.round, self.design, self.scale, self.readers = study, design, pack.scale, pack.readers
        self.codes = list(study.items)
        self.patients = np.unique([item.patient for item in items], return_inverse=True)[1]
        self.labels = np.array([self.scale.number_of(item.label) for item in items])
        self.outcomes = _known([design.is_positive(item) for item in items])
        self.malignant = _known([item.malignant for item in items])
        self.suggested = np.array([self.scale.number_of(pack.suggestion(code).category) for code in self.codes])
        self.calls = np.isin(pack.categories, design.positive)
        """Whether each category calls a lesion positive."""
        self.answers = np.full((len(CONDITIONS), len(self.readers), len(items)), UNKNOWN)
        self.seconds = np.full(self.answers.shape, np.nan)
        place = {code: index for index, code in enumerate(self.codes)}
        for number, reader in enumerate(self.readers):
            for one, sheet in zip(pack.passes[reader], Sheet.all_of(pack, reader), strict=True):
                for code, answer in sheet.given.items():
                    at = CONDITIONS.index(one.condition), number, place[code]
                    self.answers[at], self.seconds[at] = self.scale.number_of(answer.category), answer.seconds
        self.both = (self.answers != UNKNOWN).all(axis=0)
        self.fewest_reads = max(2, -(-len(items) // 2))
        self.counted = np.flatnonzero(self.both.sum(axis=1) >= self.fewest_reads)
        """The readers who read enough lesions both ways."""
        self.counted_names = [self.readers[number] for number in self.counted]
        self.paired = np.where(self.both, self.answers, UNKNOWN)[:, self.counted]
        """Their answers, by condition and reader, for the lesions that they read both ways."""

    def measures(self) -> dict[str, Measure]:
        """By endpoint: all that this study's categories and truths allow."""
        count, found = len(self.scale.categories), {}
        if (self.outcomes != UNKNOWN).any():
            if self.scale.is_graded:
                found["auc"] = Measure("AUC", self.outcomes, 2, auc)
            found["sensitivity"] = Measure("Sensitivity", self.outcomes, 2, _share_called(1, self.calls))
            found["specificity"] = Measure("Specificity", self.outcomes, 2, _share_called(0, ~self.calls))
        if (self.labels != UNKNOWN).any():
            found["accuracy"] = Measure("Category accuracy", self.labels, count, _accuracy)
            title, power = ("Quadratic kappa", QUADRATIC) if self.scale.is_graded else ("Kappa", PLAIN)
            found["kappa"] = Measure(
                f"{title} with the label", self.labels, count, partial(cohen, power=power), DIFFERENCE
            )
        return found

    def labelled_as(self, category: int) -> np.ndarray:
        return np.where(self.labels == UNKNOWN, UNKNOWN, self.labels == category)

    def score(self, measure: Measure, answers: np.ndarray) -> Jackknife:
        shape = (measure.truths, len(self.scale.categories))
        return Jackknife.of(measure.statistic, counts_by_patient(self.patients, shape, measure.truth, answers))

    def share(self, hits: np.ndarray, among: np.ndarray) -> Jackknife:
        counts = counts_by_patient(self.patients, (2,), np.where(among, hits, UNKNOWN))
        return Jackknife.of(lambda counts: counts[..., 1] / counts.sum(axis=-1), counts)


def _known(values: list[bool | None]) -> np.ndarray:
    return np.array([UNKNOWN if value is None else int(value) for value in values])


def auc(tables: np.ndarray) -> np.ndarray:
    negatives, positives = tables[..., 0, :], tables[..., 1, :]
    beaten = negatives.cumsum(axis=-1) - negatives / 2
    return np.asarray((positives * beaten).sum(axis=-1) / (positives.sum(axis=-1) * negatives.sum(axis=-1)))


def _share_called(truth: int, calls: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return lambda tables: tables[..., truth, :] @ calls / tables[..., truth, :].sum(axis=-1)


def _accuracy(tables: np.ndarray) -> np.ndarray:
    return np.asarray(np.trace(tables, axis1=-2, axis2=-1) / tables.sum(axis=(-2, -1)))
