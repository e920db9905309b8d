"""Turning, mirroring and zooming images within their plane."""

import torch
from torch import Tensor
from torch.nn import functional

from .transfers import sent


def turning(degrees: Tensor) -> Tensor:
    """(batch, 2, 2)."""
    angles = torch.deg2rad(degrees)
    return torch.stack([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], dim=1).view(-1, 2, 2)


def moved(planes: Tensor, linear: Tensor, shift: Tensor, shape: tuple[int, ...], padding: str = "zeros") -> Tensor:
    """(batch, plane, row, column), sampled at `linear` @ (x, y) + `shift`, where each axis runs from -1 to 1."""
    matrices = sent(torch.cat([linear, shift[..., None]], dim=2), planes.device)
    # In bf16, a position would be off by up to half a pixel.
    with torch.autocast(planes.device.type, enabled=False):
        grid = functional.affine_grid(matrices, [len(planes), 1, *shape], align_corners=False)
        return functional.grid_sample(planes.float(), grid, padding_mode=padding, align_corners=False)
