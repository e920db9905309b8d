"""`train`: a study becomes a cross-validated model and its report."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import torch

from ..errors import InputError, listing
from ..evaluation.report import Run, write_results
from ..files import PathLike, read_versioned_json, write_json
from ..learning.cross_validation import Plan, make_plan, score_held_out, train_folds
from ..learning.devices import Compute, Precision, choose_compute, with_cpu_fallback
from ..learning.ensemble import Ensemble
from ..learning.recipes import ModelName, RecipeName, recipe_named
from ..progress import Listener, silent
from ..study.prepared import MANIFEST, Prepared
from .guards import exclusive
from .preparing import prepare_for_training

RUN_FORMAT = 1
RUN_DESCRIPTION = "run.json"
MOST_FOLDS = 100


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
    if not 2 <= folds <= MOST_FOLDS or seed < 0:
        raise InputError(
            f"{folds} folds with seed {seed} will not do.",
            f"Give 2 to {MOST_FOLDS} folds, and a seed from 0.",
        )
    folder, compute = Path(run), choose_compute(device, precision, listener)
    earlier = _earlier_run(folder)
    name: str = recipe
    if recipe == "auto" and earlier and earlier["recipe"] != "paper":
        name = earlier["recipe"]
    elif recipe == "auto":
        name = "full" if compute.suits_full_recipe else "quick"
    chosen = recipe_named(model, name).with_settings(settings or {})
    listener(f"Recipe {name}{' (chosen automatically)' * (recipe == 'auto')}, on {compute}.")

    if (Path(study) / MANIFEST).is_file():
        prepared = Prepared.open(Path(study))
        if prepared.settings.as_published != chosen.as_published:
            raise InputError(f"The crops in {study} are not for the recipe {name}.", f"Run `prepare --recipe {name}`.")
    else:
        prepared = prepare_for_training(study, chosen.as_published, listener)
    plan = make_plan(prepared, chosen, folds, seed)
    for problem in plan.folds.problems:
        listener(str(problem))

    def finish(compute: Compute) -> Run:
        ensemble = Ensemble(train_folds(plan, folder, compute, listener), compute)
        return write_results(folder, plan, ensemble, score_held_out(plan, ensemble, listener))

    with exclusive(folder), torch.random.fork_rng(devices=[]):
        _claim(folder, plan)
        return with_cpu_fallback(finish, compute, device, listener)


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
