"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ..errors import InputError

StudyFolder = Annotated[Path, Argument(help="The study folder.")]
Model = Annotated[Literal["radioformer"], Option(help="The method.")]
Recipe = Annotated[
    Literal["auto", "quick", "full", "paper"],
    Option(help="quick: minutes on a laptop. full: for a GPU. paper: as published. auto: by the hardware."),
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[Literal["auto", "fp32", "bf16"], Option(help="auto takes bf16 where it is faster.")]


def named_values(texts: list[str] | None) -> dict[str, str]:
    if bad := [text for text in texts or () if "=" not in text]:
        raise InputError(f"'{bad[0]}' has no value.", "Write it as NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts or ())}
