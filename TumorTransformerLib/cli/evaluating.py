"""The commands that test and compare."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import TumorTransformerLib as library

from .console import print_comparison, print_run, progress
from .options import Device, Model, Precision, Recipe, StudyFolder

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
