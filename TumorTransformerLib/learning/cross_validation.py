"""Train one model per fold into a run's model folder, carrying on from whatever is finished."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from ..files import digest
from ..models.measurements import MeasurementModel, measure
from ..models.novelty import Novelty, describe
from ..progress import Listener, Stage
from ..study.folds import TEST, TRAIN
from ..study.prepared import PreparedCase
from .devices import Compute
from .methods import open_course
from .plan import Plan
from .runs import MODEL, fold_path, losses_path
from .saved import SavedModel, salted
from .team import ALONE, Team
from .trainer import Trainer, reseed, step_count


def unfinished(plan: Plan, run: Path, team: Team = ALONE) -> list[int]:
    return [fold for fold in range(len(plan.folds.names)) if not team.finds(fold_path(run / MODEL, fold))]


def train_folds(plan: Plan, run: Path, compute: Compute, listener: Listener, only: int | None = None) -> None:
    folder, schedule, team, count = run / MODEL, plan.recipe.schedule, compute.team, len(plan.folds.names)
    if not (pending := [fold for fold in unfinished(plan, run, team) if only in (None, fold)]):
        return
    if only is None and len(pending) < count:
        listener(f"Resuming: {count - len(pending)} of {count} folds are finished.")
    course = open_course(plan, folder, compute, listener)
    steps = [step_count(schedule, len(plan.folds.training(fold))) for fold in range(count)]
    stage = None
    for number, fold in enumerate(pending):
        path, checkpoint = fold_path(folder, fold), fold_path(run / "checkpoints", fold)
        # A Slurm job of an earlier command may still be at this fold.
        with team.making(path, checkpoint.parent, listener) as is_needed:
            if not is_needed:
                continue
            reseed(plan.seed, fold, 0)
            network, lesson = course.start(fold)
            if stage is None:
                stage = Stage(listener, "Training", sum(steps))
                stage.skip(sum(steps) - sum(steps[fold] for fold in pending) if only is None else 0)
            # Only now is it known how long this fold takes, and so about how long the rest will.
            stage.expect(step_count(lesson.fitted(schedule), len(lesson.cases)) * (len(pending) - number))
            trainer = Trainer(network, lesson, lesson.fitted(schedule), compute, listener)
            trainer.fit((plan.seed, fold), checkpoint, stage, f"fold {fold + 1}/{count}", losses_path(run, fold))
            team.write(path, network.own_state())
            team.remove(checkpoint)


def describe_model(plan: Plan, folder: Path) -> SavedModel:
    """The trained folds, not yet calibrated or saved."""
    training = [plan.folds.training(fold) for fold in range(len(plan.folds.names))]
    values = measure(plan.cases, plan.prepared.sequences)
    salt = digest("salt", plan.fingerprint)
    known, development = _known_patients(plan), np.flatnonzero(plan.folds.of_case != TEST)
    pretrained_on = [case for cases in plan.pretrained_on for case in cases]
    everyone = [*((case, TRAIN) for case in pretrained_on), *known]
    return SavedModel(
        folder,
        plan.recipe,
        plan.classes,
        plan.prepared.scaling,
        plan.prepared.settings,
        plan.folds.names,
        [MeasurementModel.fit(values[c], plan.labels[c], plan.folds.patients[c], plan.seed) for c in training],
        salt,
        {key: fold for case, fold in known for key in salted(salt, case)},
        sorted({key for case in pretrained_on for key in salted(salt, case)}),
        {text: fold for case, fold in everyone for text in case.findings.perceptual_hashes},
        np.bincount(plan.labels[development]).tolist(),
        novelty=Novelty.fit(describe([plan.cases[index] for index in development], plan.prepared.sequences)),
        seed=plan.seed,
    )


def _known_patients(plan: Plan) -> list[tuple[PreparedCase, int]]:
    """Every prepared case of a patient that some fold trained on, with the fold that did not, or TRAIN."""
    sides: dict[int, set[int]] = defaultdict(set)
    for case, fold in zip(plan.cases, plan.folds.of_case.tolist(), strict=True):
        sides[plan.group_of[case.id]] |= {fold} - {TEST}
    known = [(case, sides[plan.group_of[case.id]]) for case in plan.prepared.cases]
    return [(case, min(folds) if len(folds) == 1 else TRAIN) for case, folds in known if folds]
