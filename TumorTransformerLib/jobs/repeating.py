"""`repeat`: one training with several seeds, to show how much of a figure is chance."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..evaluation.report import Run
from ..evaluation.tables import write_rows
from ..files import PathLike, write_json
from ..learning.names import ModelName, Precision, RecipeName
from ..progress import Listener, silent
from .outputs import require_own
from .training import Order, train_all

MOST_SEEDS = 100
_MARKER = "seeds.json"


@dataclass(frozen=True)
class Repeats:
    runs: list[Run]
    """For seeds 0, 1 and so on."""
    means: dict[str, float]
    deviations: dict[str, float]
    """Between seeds. That is no confidence interval, as all of them share the same patients."""
    table: Path


def repeat(
    study: PathLike,
    out: PathLike,
    *,
    seeds: int = 3,
    model: ModelName = "radioformer",
    recipe: RecipeName = "auto",
    folds: int = 5,
    device: str = "auto",
    precision: Precision = "auto",
    settings: Mapping[str, object] | None = None,
    slurm: Mapping[str, object] | None = None,
    listener: Listener = silent,
) -> Repeats:
    """Train into `out/seed-0` and so on, and sum them up in `out/seeds.csv`. A repeated call resumes."""
    if not 2 <= seeds <= MOST_SEEDS:
        raise InputError(f"{seeds} seeds will not do.", f"Give 2 to {MOST_SEEDS}.")
    require_own(folder := Path(out), _MARKER, "repeat")
    write_json(folder / _MARKER, {"format": 1})
    orders = [Order(folder / f"seed-{seed}", model, seed, settings) for seed in range(seeds)]
    runs = train_all(study, orders, recipe, folds, device, precision, slurm, listener)
    figures = [{name: own.value for name, own in run.metrics.items() if own.value is not None} for run in runs]
    values = {name: [own[name] for own in figures] for name in figures[0] if all(name in own for own in figures)}
    means, deviations = (
        {name: how(own) for name, own in values.items()} for how in (statistics.mean, statistics.stdev)
    )
    rows = [*enumerate(figures), ("mean", means), ("standard deviation", deviations)]
    write_rows(folder / "seeds.csv", [{"seed": seed} | {name: row[name] for name in values} for seed, row in rows])
    return Repeats(runs, means, deviations, folder / "seeds.csv")
