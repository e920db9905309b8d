"""Weights as tensors. Random weights never stand in."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from ..errors import InputError
from .weight_files import locate_weights


def pretrained_weights(name: str) -> dict[str, Tensor]:
    """The weights of a timm model, named with its tag."""
    return read_tensors(locate_weights(name))


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Safetensors only: a pickle could run code as it loads."""
    try:
        return load(path.read_bytes())
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing.", "Copy the whole folder again.") from error
    except SafetensorError as error:
        raise InputError(
            f"{path} is not a whole safetensors file. Pickled weights (.pt, .pth) are refused, as they can run code.",
            "Copy the original file again.",
        ) from error
