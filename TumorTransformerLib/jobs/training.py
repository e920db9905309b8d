"""`train`: a study becomes a cross-validated model and its report."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import torch

from ..errors import InputError, listing
from ..evaluation.audit import audit_plan
from ..evaluation.report import Run, write_results
from ..files import PathLike, read_versioned_json, write_json
from ..learning.cross_validation import train_folds
from ..learning.devices import Compute, choose_compute, with_cpu_fallback
from ..learning.methods import open_ensemble
from ..learning.names import ModelName, Precision, RecipeName
from ..learning.plan import Plan, check_options, make_plan
from ..learning.recipes import Recipe, recipe_named
from ..learning.runs import MODEL, RUN_DESCRIPTION, RUN_FORMAT, is_model, model_format
from ..learning.saved import SavedModel
from ..learning.scoring import answers_for, calibrated, read_held_out
from ..progress import Listener, silent
from ..study.prepared import MANIFEST, Prepared
from .guards import exclusive
from .preparing import prepare_for_training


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
    listener: Listener = silent,
) -> Run:
    """Train a model per fold into the folder `run`, or finish what an earlier call began there.

    `study` may also be a folder of prepared crops. `settings` changes single values of the recipe,
    as in `{"order": "NCH"}`.
    """
    check_options(folds, seed)
    folder, compute = Path(run), choose_compute(device, precision, listener)
    chosen = choose_recipe(model, recipe, settings, compute, folder)
    name = chosen.name
    listener(f"Recipe {name}{' (chosen automatically)' * (recipe == 'auto')}, on {compute}.")

    if (Path(study) / MANIFEST).is_file():
        prepared = Prepared.open(Path(study))
        if not chosen.reads(prepared.settings):
            raise InputError(
                f"The crops in {study} are not for the recipe {name}.",
                f"Run `prepare --model {model} --recipe {name}`.",
            )
    else:
        prepared = prepare_for_training(study, chosen, listener)
    plan = make_plan(prepared, chosen, folds, seed)
    audit = audit_plan(plan)
    for line in audit.lines:
        listener(line)

    def finish(compute: Compute) -> Run:
        # A finished run of format 1 was never calibrated, and repeating it must not change its predictions.
        is_old = is_model(folder / MODEL) and model_format(folder / MODEL) == 1
        saved = SavedModel.open(folder) if is_old else train_folds(plan, folder, compute, listener)
        ensemble = open_ensemble(saved, compute)
        lesions = read_held_out(plan, ensemble, listener)
        if not is_old:
            ensemble.model = calibrated(plan, ensemble.model, lesions)
            ensemble.model.save()
        return write_results(folder, plan, ensemble, answers_for(plan, ensemble.model, lesions), audit, listener)

    with exclusive(folder), torch.random.fork_rng(devices=[]):
        _claim(folder, plan)
        return with_cpu_fallback(finish, compute, device, listener)


def choose_recipe(
    model: str, name: str, settings: Mapping[str, object] | None, compute: Compute, run: Path | None
) -> Recipe:
    """`auto` goes by the hardware, unless the run was begun on other hardware."""
    earlier = _earlier_run(run) if run else None
    if name == "auto" and earlier and earlier["recipe"] != "paper":
        name = earlier["recipe"]
    elif name == "auto":
        name = "full" if compute.suits_full_recipe else "quick"
    return recipe_named(model, name).with_settings(settings or {})


def _earlier_run(folder: Path) -> dict[str, str] | None:
    if (folder / RUN_DESCRIPTION).is_file():
        return read_versioned_json(folder / RUN_DESCRIPTION, RUN_FORMAT)
    if folder.exists() and (folder.is_file() or any(not path.name.startswith(".") for path in folder.iterdir())):
        raise InputError(f"{folder} holds other files, and is not a run.", "Choose a new or empty folder.")
    return None


def _claim(folder: Path, plan: Plan) -> None:
    """Record what this run is, refusing to go on with one that was something else."""
    recipe = plan.recipe
    identity = {
        "recipe": recipe.name,
        **({} if recipe.model == "radioformer" else {"model": recipe.model}),
        **asdict(recipe.network),
        **asdict(recipe.schedule),
        "blend": recipe.blend,
        "folds": len(plan.folds.names),
        "seed": plan.seed,
        "data": plan.fingerprint,
    }
    earlier = _earlier_run(folder)
    # A run that stopped before it stored any weights has nothing to mix with.
    if earlier is None or not any(folder.glob("*/*.safetensors")):
        write_json(folder / RUN_DESCRIPTION, {"format": RUN_FORMAT, **identity})
    elif earlier != identity:
        changed = [
            f"{name} was {earlier.get(name)}"
            for name in identity
            if name != "data" and earlier.get(name) != identity[name]
        ]
        what = f"other settings ({listing(changed, 3)})" if changed else "other scans, marks, labels or alignments"
        raise InputError(f"{folder} was made with {what}.", "It is left as it is. Choose a new RUN folder.")
