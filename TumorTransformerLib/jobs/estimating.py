"""How long a training will take on this machine, from a rehearsal on a few of its cases."""

import math
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from ..errors import InputError
from ..files import PathLike
from ..learning.methods import open_course
from ..learning.names import ModelName, Precision, RecipeName
from ..learning.plan import Plan, missing_sequences
from ..learning.runs import MODEL, fold_path
from ..learning.trainer import Trainer, step_count
from ..progress import Listener, Step, silent
from ..study.folds import Folds
from ..study.store import Study
from .claiming import choose_recipe
from .preparing import prepare_for_training
from .spreading.dispatch import choose_venue
from .spreading.local import LocalDevices

_REHEARSED_CASES = 6
_LEAST_SECONDS = 1.0
# Scoring, the intervals and the report's pictures, on two cores.
_REPORT_SECONDS, _SCORING_STEPS_A_CASE = 4.0, 1.0


@dataclass(frozen=True)
class Duration:
    seconds: float
    recipe: str
    compute: str


def estimate(
    study: PathLike,
    run: PathLike | None = None,
    *,
    model: ModelName = "radioformer",
    recipe: RecipeName = "auto",
    folds: int = 5,
    device: str = "auto",
    precision: Precision = "auto",
    settings: Mapping[str, object] | None = None,
    cases: int | None = None,
    listener: Listener = silent,
) -> Duration:
    """For `train` with the same options. The finished folds of `run` are not counted.

    With `cases`, it is for a study like this one but of that size.
    """
    if device == "slurm":
        raise InputError("The speed of Slurm's nodes cannot be told from here.", "Estimate on one of them, with srun.")
    (compute, venue), opened = choose_venue(device, precision, None, listener), Study.open(study)
    chosen = choose_recipe(model, recipe, settings, compute.suits_full_recipe, Path(run) if run else None)
    labelled = [case for case in opened.cases if case.label]
    if not labelled:
        raise InputError("No case has a label.", "Add labels, then train.")
    # Drawn afresh each time, so that cases which an earlier rehearsal left cached do not stand for the rest.
    drawn = [case.id for case in random.sample(labelled, min(len(labelled), _REHEARSED_CASES))]
    clock = _StageClock()
    prepared = prepare_for_training(study, chosen, clock, drawn)
    growth = (cases or len(opened.cases)) / len(opened.cases)
    tried = [case for case in prepared.cases if case.label and not missing_sequences(prepared, case, chosen)]
    if not tried:
        raise InputError("None of the cases that were tried suits this recipe.", "Look at the study's problems.")
    classes, numbers = sorted({case.label for case in labelled}), np.arange(len(tried))
    labels = np.array([classes.index(case.label) for case in tried])
    everyone_trains = Folds(["1", "2"], np.ones_like(numbers), numbers, [])
    plan = Plan(prepared, replace(chosen, network=chosen.rehearsed), 0, tried, classes, labels, everyone_trains, [])
    with TemporaryDirectory() as folder, torch.random.fork_rng(devices=[]):
        course = open_course(plan, Path(folder), compute, clock)
        network, lesson = course.start(0)
        trainer = Trainer(network, lesson, chosen.schedule, compute, silent)
        step_seconds = _step_seconds(trainer, torch.randint(len(tried), (chosen.schedule.batch_size,)))

    pool = sum(case.split != "test" for case in labelled)
    share = pool * (folds - 1) // folds if folds > 1 else sum(case.split == "train" for case in labelled)
    training = max(1, round(growth * share))
    pending = sum(not (run and fold_path(Path(run) / MODEL, fold).is_file()) for fold in range(folds))
    turns = math.ceil(pending / (venue.count if isinstance(venue, LocalDevices) else 1))
    steps = step_count(lesson.fitted(chosen.schedule), training) + chosen.pretraining_share * step_count(
        chosen.schedule, training
    )
    each_case = clock.seconds / len(prepared.cases) + _SCORING_STEPS_A_CASE * step_seconds
    return Duration(
        growth * len(opened.cases) * each_case + turns * steps * step_seconds + _REPORT_SECONDS,
        chosen.name,
        str(venue or compute),
    )


class _StageClock:
    """Adds up the time spent inside stages, which grows with the cohort, unlike that of loading weights."""

    def __init__(self) -> None:
        self.seconds = self._last = 0.0

    def __call__(self, event: Step | str) -> None:
        if isinstance(event, Step):
            now = time.perf_counter()
            self.seconds += (now - self._last) * (event.done > 0)
            self._last = now


def _step_seconds(trainer: Trainer, batch: torch.Tensor) -> float:
    """The median, since the first steps also pick kernels."""
    times: list[float] = []
    while sum(times[1:]) < _LEAST_SECONDS:
        start = time.perf_counter()
        trainer.step(batch, 0.0).item()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))
