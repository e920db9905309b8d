"""The results that a study showed before its cases were edited."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..learning.answers import Answer
from ..learning.saved import SavedModel
from ..study.cases import id_key
from ..study.history import Showing, State
from .intervals import Estimate
from .metrics import Evaluation

_MOST_SHOWN = 6


@dataclass(frozen=True)
class Earlier:
    job: str
    model: str
    time: str
    cases: int
    metrics: dict[str, Estimate]


def showing_of(
    job: str,
    title: str,
    model: SavedModel,
    states: dict[str, State],
    answers: Mapping[str, Answer],
    metrics: dict[str, list[float | None]] | None = None,
) -> Showing:
    probabilities = {case: answer.model.round(6).tolist() for case, answer in answers.items()}
    return Showing(job, title, model.identity, model.classes, states, probabilities, metrics or {})


def earlier_results(history: Sequence[Showing], now: Mapping[str, State]) -> list[Earlier]:
    """Earliest first, each with the labels of its time. One model's predictions of single cases are pooled."""
    batches = defaultdict(list)
    for showing in history:
        batches[showing.model, showing.job == "predict" or showing.time].append(showing)
    outdated = [batch for batch in batches.values() if any(showing.is_outdated(now) for showing in batch)]
    # Training's own figures go first, since `predict` mostly repeats them.
    outdated.sort(key=lambda batch: batch[0].job == "predict")
    return [result for batch in outdated[:_MOST_SHOWN] if (result := _result(batch))]


def _result(batch: Sequence[Showing]) -> Earlier | None:
    first = batch[0]
    shown = {case: showing for showing in reversed(batch) for case in showing.probabilities}
    shown = {case: showing for case, showing in shown.items() if showing.states[case]["label"] in first.classes}
    if not shown:
        return None
    metrics = {name: Estimate(*values) for name, values in first.metrics.items()}
    if not metrics:
        labels = np.array([first.classes.index(showing.states[case]["label"]) for case, showing in shown.items()])
        patients = np.array([id_key(showing.states[case]["patient"]) or case for case, showing in shown.items()])
        probabilities = np.array([showing.probabilities[case] for case, showing in shown.items()])
        metrics = Evaluation(labels, {"": probabilities}, patients).estimates("")
    return Earlier(first.job, first.title, first.moment, len(shown), metrics)
