"""`ablate`: a method, its paper's ablations and the ResNet-18 baseline, on the same folds."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import InputError, listing
from ..evaluation.comparison import Comparison
from ..files import PathLike, write_json
from ..learning.names import ModelName, Precision, RecipeName
from ..learning.recipes import ablations_of
from ..learning.runs import ABLATED
from ..progress import Listener, silent
from ..study.prepared import MANIFEST
from .comparing import compare
from .outputs import require_own
from .training import Order, train_all

BASELINE: ModelName = "resnet18"
_MARKER, _WHOLE = "ablations.json", "whole"


def ablate(
    study: PathLike,
    out: PathLike,
    *,
    model: ModelName = "radioformer",
    recipe: RecipeName = "auto",
    only: Sequence[str] | None = None,
    folds: int = 5,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    settings: Mapping[str, object] | None = None,
    slurm: Mapping[str, object] | None = None,
    listener: Listener = silent,
) -> Comparison:
    """Train each into a folder of `out`, and compare them in `out/comparison`. A repeated call resumes.

    `only` names some of the ablations, or `resnet18`. `settings` changes the method, but not the baseline.
    """
    variants = {name.replace(" ", "-"): changes for name, changes in ablations_of(model).items()}
    # Prepared crops suit one method only.
    offered = [*variants, *[BASELINE] * (model != BASELINE and not (Path(study) / MANIFEST).is_file())]
    wanted = [name.replace(" ", "-") for name in only] if only else offered
    if not wanted or (unknown := [name for name in wanted if name not in offered]):
        raise InputError(
            f"There is no ablation {listing(unknown) if wanted else 'to run'} here.",
            f"Choose from {listing(offered)}." if offered else "Give a study, and another model.",
        )
    require_own(folder := Path(out), _MARKER, "ablate")
    write_json(folder / _MARKER, {"format": 1})
    names = [_WHOLE, *dict.fromkeys(wanted)]
    orders = [
        Order(folder / name, BASELINE, seed, None)
        if name == BASELINE
        else Order(folder / name, model, seed, {**(settings or {}), **variants.get(name, {})})
        for name in names
    ]
    train_all(study, orders, recipe, folds, device, precision, slurm, listener)
    return compare({name: folder / name for name in names}, folder / ABLATED)
