"""A frozen encoder, which all folds share, and whose tokens are computed once."""

import copy
import hashlib
from pathlib import Path
from typing import Any, TypeVar

from ..models.birads.two_looks import FrozenEncoder
from ..models.slice_encoder import SliceEncoder
from .devices import Compute
from .saved import ENCODER, SavedModel
from .weights import load_weights

Encoder = TypeVar("Encoder", SliceEncoder, FrozenEncoder)


def shared_encoder(kind: type[Encoder], config: Any, model_folder: Path, compute: Compute) -> Encoder:
    """It is stored first, so that folds trained elsewhere or after a break share it exactly."""
    team, path = compute.team, model_folder / ENCODER
    if not team.finds(path):
        team.write(path, kind.pretrained(config).state_dict())
    load_weights(encoder := kind(config), path, team)
    return encoder


def saved_encoder(kind: type[Encoder], model: SavedModel, compute: Compute) -> Encoder:
    load_weights(encoder := kind(model.recipe.network), model.folder / ENCODER)
    return for_inference(encoder, compute)


def for_inference(encoder: Encoder, compute: Compute) -> Encoder:
    """A copy whose ViT is cast once, which is faster than casting at every call."""
    fast = copy.deepcopy(encoder).to(compute.device).eval().requires_grad_(False)
    fast.vit.to(compute.dtype)
    return fast


def encoder_name(encoder: Encoder, *settings: object) -> str:
    """Changes whenever the encoder's weights or these settings do."""
    hasher = hashlib.sha256(repr(settings).encode())
    for weights in encoder.state_dict().values():
        hasher.update(weights.cpu().numpy().tobytes())
    return hasher.hexdigest()[:12]
