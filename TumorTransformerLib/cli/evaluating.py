"""The commands that test and compare."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import TumorTransformerLib as library

from .console import print_comparison, print_run, progress
from .options import Device, Model, Precision, Recipe, StudyFolder, named_values

app = typer.Typer()


@app.command()
def audit(
    study: StudyFolder, model: Model = "radioformer", recipe: Recipe = "auto", folds: int = 5, seed: int = 0
) -> None:
    """Look for leaks, copies and confounders. `train` does this too."""
    with progress() as listener:
        result = library.audit(study, model=model, recipe=recipe, folds=folds, seed=seed, listener=listener)
    print(*result.lines, f"Tables: {study / 'audit'}", sep="\n")


@app.command()
def evaluate(
    model: Annotated[Path, Argument(help="The model folder of a run.")],
    study: Annotated[Path, Argument(help="A labelled study that the model did not train on.")],
    out: Annotated[Path, Argument(help="A new folder for the report.")],
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Test a saved model on an outside study."""
    with progress() as listener:
        result = library.evaluate(model, study, out, device=device, precision=precision, listener=listener)
    print_run(result)


@app.command()
def compare(
    runs: Annotated[list[Path], Argument(help="Folders of `train` or `evaluate`. Each is set against the first.")],
    out: Annotated[Path, Option(help="Where to put the page.")] = Path("comparison"),
) -> None:
    """Set runs on the same cases side by side."""
    print_comparison(library.compare(runs, out))


@app.command()
def ablate(
    study: StudyFolder,
    out: Annotated[Path, Argument(help="A new folder for the runs, or an unfinished one to resume.")],
    model: Model = "radioformer",
    recipe: Recipe = "auto",
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this ablation, or resnet18; may be repeated.")
    ] = None,
    folds: int = 5,
    seed: int = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    settings: Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change the method.")] = None,
) -> None:
    """Train and compare a method, its ablations and a ResNet-18."""
    with progress() as listener:
        result = library.ablate(
            study,
            out,
            model=model,
            recipe=recipe,
            only=only,
            folds=folds,
            seed=seed,
            device=device,
            precision=precision,
            settings=named_values(settings),
            listener=listener,
        )
    print_comparison(result)
