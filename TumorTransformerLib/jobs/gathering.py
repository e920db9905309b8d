"""`weights`: the pretrained weights in one folder, for a machine without internet. Needs no torch."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open

from ..errors import InputError
from ..files import PathLike, atomic, write_bytes
from ..learning.names import MODEL_TITLES, RECIPE_NAMES, ModelName
from ..learning.recipes import ablations_of, recipe_named
from ..models.weight_files import WEIGHTS_VARIABLE, locate_weights, weights_in, weights_store
from ..progress import Listener, Stage, silent

_NOTICE = f"""Pretrained weights for TumorTransformer. On the machine without internet, do one of these:

- run `tumor-transformer weights FOLDER --install`;
- in Slicer, click "Install weights from a folder" under Setup;
- set the environment variable {WEIGHTS_VARIABLE} to this folder.

NAME.safetensors is from https://huggingface.co/timm/NAME, which states its licence.
"""


def weights_by_use(model: str) -> dict[str, list[str]]:
    """Each encoder that a method starts from, with the recipes and ablations that take it."""
    recipes = {name: recipe_named(model, name) for name in RECIPE_NAMES if name != "auto"}
    for name, settings in ablations_of(model).items():
        if (changed := recipes["paper"].with_settings(settings)).network.encoder != recipes["paper"].network.encoder:
            recipes[f"the ablation {name}"] = changed
    uses: dict[str, list[str]] = {}
    for use, recipe in recipes.items():
        if name := recipe.network.encoder:
            uses.setdefault(name, []).append(use)
    return uses


def gather_weights(
    folder: PathLike, *, models: Sequence[ModelName] | None = None, listener: Listener = silent
) -> list[Path]:
    """Put the weights of `models`, or of all, into `folder`. Only what this machine lacks is downloaded."""
    names = list(dict.fromkeys(name for model in models or MODEL_TITLES for name in weights_by_use(model)))
    paths, stage = [weights_in(Path(folder), name) for name in names], Stage(listener, "Gathering weights", len(names))
    for name, path in zip(names, paths, strict=True):
        if not is_whole(path):
            _copy(locate_weights(name), path)
        stage.advance()
    write_bytes(Path(folder) / "tumor-transformer-weights.txt", _NOTICE.encode())
    return paths


def install_weights(folder: PathLike, *, listener: Listener = silent) -> list[Path]:
    """Copy a gathered folder to where all this user's jobs look. It is not needed afterwards."""
    # macOS leaves a hidden `._NAME` beside each file on a USB stick.
    if not (sources := sorted(Path(folder).glob("[!.]*.safetensors"))):
        raise InputError(
            f"{folder} holds no weights.", "Choose the folder that `tumor-transformer weights FOLDER` filled."
        )
    stage = Stage(listener, "Installing weights", len(sources))
    for source in sources:
        _copy(source, weights_store() / source.name)
        stage.advance()
    return [weights_store() / source.name for source in sources]


def is_whole(path: Path) -> bool:
    """Whether the file is as long as its header says."""
    try:
        with safe_open(path, "numpy"):
            return True
    except (FileNotFoundError, SafetensorError):
        return False


def _copy(source: Path, target: Path) -> None:
    if not is_whole(source):
        raise InputError(f"{source} is cut short or damaged.", "Delete it, and gather or copy it again.")
    with atomic(target) as scratch:
        shutil.copyfile(source, scratch)
