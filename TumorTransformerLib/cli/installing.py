"""The commands that set a machine up."""

from pathlib import Path
from typing import Annotated, cast

import typer
from typer import Argument, Option

import TumorTransformerLib as library

from ..errors import InputError
from ..learning.names import MODEL_TITLES, ModelName
from .console import progress

app = typer.Typer()


@app.command()
def doctor(
    timed: Annotated[bool, Option(help="Also measure the speed, and rehearse a training on synthetic cases.")] = True,
) -> None:
    """Say what is installed, and what the hardware will do."""
    with progress() as listener:
        diagnosis = library.doctor(timed=timed, listener=listener)
    print(diagnosis)
    if diagnosis.faults:
        raise typer.Exit(1)


@app.command()
def weights(
    folder: Annotated[Path, Argument(help="The folder to fill, or with --install to read.")],
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="|".join(MODEL_TITLES), help="Only this method; may be repeated."),
    ] = None,
    install: Annotated[bool, Option("--install", help="On the machine without internet: take them in.")] = False,
) -> None:
    """Gather the pretrained weights for a machine without internet."""
    if install and models:
        raise InputError("--install takes in the whole folder.", "Leave out --model.")
    with progress() as listener:
        if install:
            paths = library.install_weights(folder, listener=listener)
        else:
            paths = library.gather_weights(folder, models=cast("list[ModelName] | None", models), listener=listener)
    print(f"Weights: {len(paths)}, of {sum(path.stat().st_size for path in paths) / 1e6:.0f} MB, in {paths[0].parent}")
    if install:
        print(f"Every job of this user now finds them, in Slicer too. {folder} is no longer needed.")
    else:
        print("Bring this folder to the other machine, and run there: tumor-transformer weights FOLDER --install")
