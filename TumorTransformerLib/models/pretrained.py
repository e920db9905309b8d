"""ImageNet weights, from a local file or from the model hub. Random weights never stand in."""

import os
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from ..errors import InputError

WEIGHTS_VARIABLE = "TUMOR_TRANSFORMER_WEIGHTS"


def pretrained_weights(name: str) -> dict[str, Tensor]:
    """The weights of a timm model, named with its tag."""
    return read_tensors(_locate(name))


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


def _locate(name: str) -> Path:
    folder = os.environ.get(WEIGHTS_VARIABLE)
    if folder and (local := Path(folder) / f"{name}.safetensors").is_file():
        return local
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # The cache is asked first, so that nothing contacts the hub once the weights are here.
    if isinstance(cached := try_to_load_from_cache(f"timm/{name}", "model.safetensors"), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(f"timm/{name}", "model.safetensors"))
    except Exception as error:  # the hub's client raises many unrelated kinds
        raise InputError(
            f"The pretrained weights {name} are not on this machine, and could not be downloaded.",
            f"Get https://huggingface.co/timm/{name}/resolve/main/model.safetensors elsewhere, save it as "
            f"{name}.safetensors, and set {WEIGHTS_VARIABLE} to its folder.",
        ) from error
