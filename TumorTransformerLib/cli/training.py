"""The commands that train."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import TumorTransformerLib as library

from ..errors import InputError
from ..progress import describe_seconds
from .console import print_comparison, print_run, progress
from .options import Devices, Folds, Model, Precision, Recipe, Settings, Slurm, TrainingData, named_values

app = typer.Typer()

Runs = Annotated[Path, Argument(help="A new folder for the runs, or an unfinished one to resume.")]


@app.command()
def train(
    study: TrainingData,
    run: Annotated[Path, Argument(help="A new folder, or an unfinished run to resume.")],
    model: Model = "radioformer",
    recipe: Recipe = "auto",
    folds: Folds = 5,
    seed: int = 0,
    device: Devices = "auto",
    precision: Precision = "auto",
    settings: Settings = None,
    slurm: Slurm = None,
    estimate: Annotated[bool, Option("--estimate", help="Only say how long it would take.")] = False,
) -> None:
    """Cross-validate a model, and write its report."""
    options, under_torchrun = (
        _options(model, recipe, folds, device, precision, settings),
        "TORCHELASTIC_RUN_ID" in os.environ,
    )
    if slurm and (estimate or under_torchrun):
        raise InputError("--slurm goes with neither --estimate nor torchrun.", "Leave it out.")
    if estimate:
        duration = library.estimate(study, run, **options)
        print(f"{describe_seconds(duration.seconds).capitalize()} for {duration.recipe}, on {duration.compute}.")
        return
    with progress() as listener:
        if under_torchrun:
            result = library.train_together(study, run, seed=seed, listener=listener, **options)
        else:
            result = library.train(study, run, seed=seed, slurm=named_values(slurm), listener=listener, **options)
    if result:
        print_run(result)


@app.command()
def repeat(
    study: TrainingData,
    out: Runs,
    seeds: Annotated[int, Option(help="How many, counting from 0.")] = 3,
    model: Model = "radioformer",
    recipe: Recipe = "auto",
    folds: Folds = 5,
    device: Devices = "auto",
    precision: Precision = "auto",
    settings: Settings = None,
    slurm: Slurm = None,
) -> None:
    """Train with several seeds, to see how much of a figure is chance."""
    options = _options(model, recipe, folds, device, precision, settings)
    with progress() as listener:
        result = library.repeat(study, out, seeds=seeds, slurm=named_values(slurm), listener=listener, **options)
    print(f"\n{'':10}Mean and standard deviation over {seeds} seeds")
    for metric in filter(result.means.__contains__, ("auc", "f1", "kappa", "accuracy")):
        print(f"{metric:10}{result.means[metric]:.3f} +- {result.deviations[metric]:.3f}")
    print("\nThis spread is no confidence interval. Each seed's report has those, and its cautions.")
    print(f"Table: {result.table}")


@app.command()
def ablate(
    study: TrainingData,
    out: Runs,
    model: Model = "radioformer",
    recipe: Recipe = "auto",
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this ablation, or resnet18; may be repeated.")
    ] = None,
    folds: Folds = 5,
    seed: int = 0,
    device: Devices = "auto",
    precision: Precision = "auto",
    settings: Settings = None,
    slurm: Slurm = None,
) -> None:
    """Train and compare a method, its ablations and a ResNet-18."""
    options = _options(model, recipe, folds, device, precision, settings)
    with progress() as listener:
        result = library.ablate(
            study, out, only=only, seed=seed, slurm=named_values(slurm), listener=listener, **options
        )
    print_comparison(result)


def _options(
    model: str, recipe: str, folds: int, device: str, precision: str, settings: list[str] | None
) -> dict[str, Any]:
    chosen = {"model": model, "recipe": recipe, "folds": folds, "device": device, "precision": precision}
    return chosen | {"settings": named_values(settings)}
