"""Train one model per fold into a run's model folder, carrying on from whatever is finished."""

import copy
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError, Problem, listing
from ..files import digest, write_json
from ..imaging.scaling import natural_order
from ..models.measurements import MeasurementModel, measure
from ..models.pretrained import read_tensors
from ..models.radioformer import RadioFormer
from ..models.slice_encoder import SliceEncoder
from ..progress import Listener, Stage
from ..study.folds import TEST, Folds, make_folds, patient_groups
from ..study.prepared import Prepared, PreparedCase
from .devices import Compute
from .ensemble import Answer, Ensemble
from .examples import Examples
from .recipes import Recipe
from .saved import ENCODER, SavedModel, fold_path, salted
from .trainer import Trainer, epoch_count, reseed, steps_per_epoch
from .weights import write_tensors

MOST_CLASSES = 100


@dataclass(frozen=True)
class Plan:
    """Everything that decides a run's result."""

    prepared: Prepared
    recipe: Recipe
    seed: int
    cases: list[PreparedCase]
    classes: list[str]
    labels: np.ndarray
    folds: Folds
    left_out: list[Problem]

    @property
    def fingerprint(self) -> str:
        rows = [(case.id, case.key, case.label) for case in self.cases]
        return digest(rows, self.folds.of_case.tolist(), self.folds.patients.tolist(), asdict(self.prepared.settings))


def missing_sequences(prepared: Prepared, case: PreparedCase, recipe: Recipe) -> InputError | None:
    """Why this recipe cannot use the case, if it cannot."""
    missing = prepared.missing(case)
    if missing and recipe.as_published:
        return InputError(
            f"It lacks {listing(missing)}, and the paper's recipe needs every sequence.",
            "Add it, or use another recipe.",
        )
    return None


def make_plan(prepared: Prepared, recipe: Recipe, fold_count: int, seed: int) -> Plan:
    everyone = sorted(prepared.cases, key=lambda case: case.id)
    no_label = InputError("It has no label.", "Add one to train on it.")
    reasons = [missing_sequences(prepared, case, recipe) if case.label else no_label for case in everyone]
    left_out = [reason.about(case.id) for case, reason in zip(everyone, reasons, strict=True) if reason]
    used = [index for index, reason in enumerate(reasons) if reason is None]
    cases = [everyone[index] for index in used]
    classes = sorted({case.label for case in cases}, key=natural_order)
    if not 2 <= len(classes) <= MOST_CLASSES:
        example = f" {left_out[0]}" if left_out and not cases else ""
        raise InputError(
            f"Training needs 2 to {MOST_CLASSES} classes, and the usable cases have {len(classes)}.{example}",
            "Check the label column (`import --label`) and problems.csv.",
        )
    # Unlabelled cases still tie patients together.
    folds = make_folds(cases, patient_groups(everyone)[used], fold_count, seed)
    labels = np.array([classes.index(case.label) for case in cases])
    return Plan(prepared, recipe, seed, cases, classes, labels, folds, left_out)


def train_folds(plan: Plan, run: Path, compute: Compute, listener: Listener) -> SavedModel:
    folder, schedule = run / "model", plan.recipe.schedule
    training = [plan.folds.training(fold) for fold in range(len(plan.folds.names))]
    if pending := [fold for fold in range(len(training)) if not fold_path(folder, fold).is_file()]:
        if len(pending) < len(training):
            listener(f"Resuming: {len(training) - len(pending)} of {len(training)} folds are finished.")
        encoder = _starting_encoder(plan.recipe, folder)
        examples = Examples(plan.prepared, plan.cases, plan.labels, encoder, compute, listener)
        steps = [epoch_count(schedule, len(cases)) * steps_per_epoch(schedule, len(cases)) for cases in training]
        stage = Stage(listener, "Training", sum(steps))
        stage.skip(sum(steps) - sum(steps[fold] for fold in pending))
        for fold in pending:
            reseed(plan.seed, fold, 0)
            network = RadioFormer(copy.deepcopy(encoder), len(plan.prepared.sequences), len(plan.classes))
            network.typical_size.copy_(examples.sizes[training[fold]].nanmean().nan_to_num())
            trainer = Trainer(network, examples, schedule, compute, listener)
            checkpoint = run / "checkpoints" / fold_path(folder, fold).name
            trainer.fit(training[fold], (plan.seed, fold), checkpoint, stage, f"fold {fold + 1}/{len(training)}")
            write_json(_losses_path(run, fold), trainer.losses)
            write_tensors(fold_path(folder, fold), network.own_state())
            checkpoint.unlink(missing_ok=True)

    values = measure(plan.cases, plan.prepared.sequences)
    salt = digest("salt", plan.fingerprint)
    model = SavedModel(
        folder,
        plan.recipe,
        plan.classes,
        plan.prepared.scaling,
        plan.prepared.settings,
        plan.folds.names,
        [MeasurementModel.fit(values[c], plan.labels[c], plan.folds.patients[c], plan.seed) for c in training],
        salt,
        {
            key: fold
            for case, fold in zip(plan.cases, plan.folds.of_case.tolist(), strict=True)
            for key in salted(salt, case)
            if fold != TEST
        },
    )
    model.save()
    return model


def score_held_out(plan: Plan, ensemble: Ensemble, listener: Listener) -> list[Answer]:
    """For `plan.folds.scored`, by the model as it was saved."""
    stage, answers = Stage(listener, "Scoring held-out cases", len(plan.folds.scored)), []
    for index in plan.folds.scored:
        answers.append(ensemble.answer(ensemble.inputs(plan.prepared, plan.cases[index]), scoring_folds(plan, index)))
        stage.advance()
    return answers


def scoring_folds(plan: Plan, index: int) -> list[int]:
    fold = int(plan.folds.of_case[index])
    return list(range(len(plan.folds.names))) if fold == TEST else [fold]


def read_losses(run: Path, folds: int) -> list[list[float]]:
    return [json.loads(path.read_bytes()) for fold in range(folds) if (path := _losses_path(run, fold)).is_file()]


def _losses_path(run: Path, fold: int) -> Path:
    return run / "losses" / f"fold-{fold + 1}.json"


def _starting_encoder(recipe: Recipe, folder: Path) -> SliceEncoder:
    """A frozen encoder is stored first, so that folds trained before and after a break share it exactly."""
    if (folder / ENCODER).is_file():
        encoder = SliceEncoder(recipe.network)
        encoder.load_state_dict(read_tensors(folder / ENCODER))
        return encoder
    encoder = SliceEncoder.pretrained(recipe.network)
    if recipe.network.frozen:
        write_tensors(folder / ENCODER, encoder.state_dict())
    return encoder
