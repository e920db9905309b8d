"""Tensors on disk, and encoders made ready to run."""

import copy
from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import save
from torch import Tensor

from ..files import write_bytes
from ..models.slice_encoder import SliceEncoder
from .devices import Compute


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    write_bytes(path, save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}))


def for_inference(encoder: SliceEncoder, compute: Compute) -> SliceEncoder:
    """A copy whose ViT is cast once, which is faster than casting at every call."""
    fast = copy.deepcopy(encoder).to(compute.device).eval()
    fast.vit.to(compute.dtype)
    return fast
