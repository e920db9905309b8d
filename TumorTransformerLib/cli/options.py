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

TrainingData = Annotated[Path, Argument(help="The study folder, or a folder of prepared crops.")]
Folds = Annotated[int, Option(help="With 1, a single model learns from the train split alone.")]
Devices = Annotated[
    str,
    Option(help="auto, cpu, cuda, cuda:N or mps. For folds side by side: all, a list such as cuda:0,cuda:1, or slurm."),
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change the recipe, as in order=NCH.")
]
Slurm = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="Train on Slurm with this option of sbatch, as in partition=gpu."),
]
