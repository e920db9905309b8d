"""Where pretrained weights lie: in the user's folder, in this machine's store, or at the model hub. Needs no torch."""

import os
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants

from ..errors import InputError

WEIGHTS_VARIABLE = "TUMOR_TRANSFORMER_WEIGHTS"
_HUB_FILE = "model.safetensors"


def weights_store() -> Path:
    """Where `weights --install` puts them. Every Python of this user looks here, Slicer's too."""
    return Path(constants.HF_ASSETS_CACHE) / "tumor-transformer"


def weights_in(folder: Path, name: str) -> Path:
    return folder / f"{name}.safetensors"


def weights_at_hand(name: str) -> Path | None:
    """The file of a timm model, named with its tag, if it is on this machine. Never contacts the hub."""
    for folder in (os.environ.get(WEIGHTS_VARIABLE), str(weights_store())):
        if folder and (path := weights_in(Path(folder).expanduser(), name)).is_file():
            return path
    cached = hub.try_to_load_from_cache(f"timm/{name}", _HUB_FILE)
    return Path(cached) if isinstance(cached, str) else None


def locate_weights(name: str) -> Path:
    """Downloaded, unless they are at hand."""
    if path := weights_at_hand(name):
        return path
    try:
        return Path(hub.hf_hub_download(f"timm/{name}", _HUB_FILE))
    except Exception as error:  # the hub's client raises many unrelated kinds
        searched = f" {WEIGHTS_VARIABLE} names a folder that lacks them." * bool(os.environ.get(WEIGHTS_VARIABLE))
        raise InputError(
            f"The pretrained weights {name} are not on this machine, and could not be downloaded from "
            f"huggingface.co ({type(error.__cause__ or error).__name__}).{searched}",
            "Check the connection and any proxy. Or run `tumor-transformer weights FOLDER` on a machine with internet, "
            "bring that folder here, and repeat that command with --install. Slicer has both under Setup.",
        ) from error
