"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..learning import names
from ..learning.names import named_values as named_values

StudyFolder = Annotated[Path, Argument(help="The study folder.")]
Model = Annotated[names.ModelName, Option(help="The method.")]
Recipe = Annotated[
    names.RecipeName,
    Option(help="quick: minutes on a laptop. full: for a GPU. paper: as published. auto: by the hardware."),
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[names.Precision, Option(help="auto takes bf16 where it is faster.")]
