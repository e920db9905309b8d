"""A run's folder belongs to one recipe, seed and cohort."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from ..errors import InputError, listing
from ..files import read_versioned_json, write_json
from ..learning.plan import Plan
from ..learning.recipes import Recipe, recipe_named
from ..learning.runs import RUN_DESCRIPTION, RUN_FORMAT, WORKERS


def choose_recipe(
    model: str, name: str, settings: Mapping[str, object] | None, suits_full: bool, run: Path | None
) -> Recipe:
    """`auto` goes by the hardware, unless the run was begun on other hardware."""
    earlier = _earlier_run(run) if run else None
    if name == "auto" and earlier and earlier["recipe"] != "paper":
        name = earlier["recipe"]
    elif name == "auto":
        name = "full" if suits_full else "quick"
    return recipe_named(model, name).with_settings(settings or {})


def _earlier_run(folder: Path) -> dict[str, str] | None:
    if (folder / RUN_DESCRIPTION).is_file():
        return read_versioned_json(folder / RUN_DESCRIPTION, RUN_FORMAT)
    if folder.exists() and (folder.is_file() or any(not path.name.startswith(".") for path in folder.iterdir())):
        raise InputError(f"{folder} holds other files, and is not a run.", "Choose a new or empty folder.")
    return None


def identity_of(plan: Plan) -> dict[str, object]:
    recipe = plan.recipe
    return {
        "recipe": recipe.name,
        **({} if recipe.model == "radioformer" else {"model": recipe.model}),
        **asdict(recipe.network),
        **asdict(recipe.schedule),
        "blend": recipe.blend,
        "folds": len(plan.folds.names),
        "seed": plan.seed,
        "data": plan.fingerprint,
    }


def claim(folder: Path, plan: Plan) -> None:
    """Record what this run is, refusing to go on with one that was something else."""
    earlier, identity = _earlier_run(folder), identity_of(plan)
    # A run that stopped before it stored any weights, or gave work to others, has nothing to mix with.
    if earlier is None or not (any(folder.glob("*/*.safetensors")) or (folder / WORKERS).exists()):
        write_json(folder / RUN_DESCRIPTION, {"format": RUN_FORMAT, **identity})
    elif earlier != identity:
        changed = [
            f"{name} was {earlier.get(name)}"
            for name in identity
            if name != "data" and earlier.get(name) != identity[name]
        ]
        what = f"other settings ({listing(changed, 3)})" if changed else "other scans, marks, labels or alignments"
        raise InputError(f"{folder} was made with {what}.", "It is left as it is. Choose a new RUN folder.")
