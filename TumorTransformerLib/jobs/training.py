"""`train`: a study becomes a cross-validated model and its report."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch

from ..errors import InputError
from ..evaluation.audit import Audit, audit_plan
from ..evaluation.report import Run, write_results
from ..files import PathLike
from ..learning.cross_validation import describe_model, train_folds
from ..learning.devices import Compute, with_cpu_fallback
from ..learning.methods import open_ensemble
from ..learning.names import ModelName, Precision, RecipeName
from ..learning.plan import Plan, check_options, make_plan
from ..learning.recipes import Recipe
from ..learning.runs import MODEL, WORKERS, is_model, model_format
from ..learning.saved import SavedModel
from ..learning.scoring import answers_for, calibrated, read_held_out
from ..progress import Listener, silent
from ..study.prepared import MANIFEST, Prepared
from .claiming import choose_recipe, claim
from .guards import exclusive
from .preparing import prepare_for_training
from .spreading.dispatch import choose_venue, spread, tasks_of


@dataclass(frozen=True)
class Order:
    """What differs between runs that are trained together."""

    folder: Path
    model: str
    seed: int
    settings: Mapping[str, object] | None


def train(
    study: PathLike,
    run: PathLike,
    *,
    model: ModelName = "radioformer",
    recipe: RecipeName = "auto",
    folds: int = 5,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    settings: Mapping[str, object] | None = None,
    slurm: Mapping[str, object] | None = None,
    listener: Listener = silent,
) -> Run:
    """Train a model per fold into the folder `run`, or finish what an earlier call began there.

    `study` may also be a folder of prepared crops. `settings` changes single values of the recipe,
    as in `{"order": "NCH"}`. The folds train side by side if `device` is `all`, a list such as `cuda:0,cuda:1`, or
    `slurm`, for which `slurm` holds sbatch's options.
    """
    orders = [Order(Path(run), model, seed, settings)]
    return train_all(study, orders, recipe, folds, device, precision, slurm, listener)[0]


def train_all(
    study: PathLike,
    orders: Sequence[Order],
    recipe: str,
    folds: int,
    device: str,
    precision: Precision,
    slurm: Mapping[str, object] | None,
    listener: Listener,
) -> list[Run]:
    """Every run is planned before any trains, so that a fault shows at once, and all folds can go side by side."""
    for order in orders:
        check_options(folds, order.seed)
    compute, venue = choose_venue(device, precision, slurm, listener)
    place = venue or compute
    # `auto` must not choose differently halfway.
    name = choose_recipe(orders[0].model, recipe, orders[0].settings, place.suits_full_recipe, orders[0].folder).name
    recipes = [choose_recipe(order.model, name, order.settings, False, order.folder) for order in orders]
    listener(f"Recipe {name}{' (chosen automatically)' * (recipe == 'auto')}, on {place}.")
    plans = [plan_run(study, own, folds, order.seed, listener) for order, own in zip(orders, recipes, strict=True)]
    audits = [audit_plan(plan) for plan in plans]
    for line in dict.fromkeys(line for audit in audits for line in audit.lines):
        listener(line)

    runs, folders = [], [order.folder for order in orders]
    with ExitStack() as locks, torch.random.fork_rng(devices=[]):
        for folder, plan in zip(folders, plans, strict=True):
            locks.enter_context(exclusive(folder))
            claim(folder, plan)
        if venue:
            tasks = [tasks_of(*run, folds, compute, precision) for run in zip(plans, folders, strict=True)]
            spread([task for own in tasks for task in own], venue, listener)
        for number, (folder, plan, audit) in enumerate(zip(folders, plans, audits, strict=True), 1):
            if len(orders) > 1:
                listener(f"Run {number} of {len(orders)}: {folder.name}.")
            runs.append(finish(plan, folder, audit, compute, device, listener))
    return runs


def plan_run(study: PathLike, recipe: Recipe, folds: int, seed: int, listener: Listener) -> Plan:
    if not (Path(study) / MANIFEST).is_file():
        return make_plan(prepare_for_training(study, recipe, listener), recipe, folds, seed)
    prepared = Prepared.open(Path(study))
    if not recipe.reads(prepared.settings):
        raise InputError(
            f"The crops in {study} are not for the recipe {recipe.name}.",
            f"Run `prepare --model {recipe.model} --recipe {recipe.name}`.",
        )
    return make_plan(prepared, recipe, folds, seed)


def finish(plan: Plan, folder: Path, audit: Audit, compute: Compute, device: str, listener: Listener) -> Run:
    """Train the folds that are missing, then calibrate, score and report."""

    def attempt(compute: Compute) -> Run:
        # A finished run of format 1 was never calibrated, and repeating it must not change its predictions.
        is_old = is_model(folder / MODEL) and model_format(folder / MODEL) == 1
        train_folds(plan, folder, compute, listener)
        ensemble = open_ensemble(SavedModel.open(folder) if is_old else describe_model(plan, folder / MODEL), compute)
        lesions = read_held_out(plan, ensemble, listener)
        if not is_old:
            ensemble.model = calibrated(plan, ensemble.model, lesions)
            ensemble.model.save()
        return write_results(folder, plan, ensemble, answers_for(plan, ensemble.model, lesions), audit, listener)

    run = with_cpu_fallback(attempt, compute, device, listener)
    shutil.rmtree(folder / WORKERS, ignore_errors=True)
    return run
