"""Boxes as (x_min, y_min, x_max, y_max), and square windows, both in shares of a picture's side."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..planes import moved, turning

WHOLE = (0.0, 0.0, 1.0, 1.0)
_CONTEXT, _LEAST_MARGIN = 1.6, 0.04
_OUTLINE_SIDE = 224


def cut(pictures: Tensor, windows: Tensor, side: int, degrees: Tensor | None = None) -> Tensor:
    """(batch, channel, row, column) within each window. A window whose x runs backwards is mirrored."""
    linear, shift = torch.diag_embed(windows[:, 2:] - windows[:, :2]), windows[:, 2:] + windows[:, :2] - 1
    if degrees is not None:
        linear = linear @ turning(degrees)
    # Sampled twice as finely and averaged, since speckle would otherwise alias.
    return functional.avg_pool2d(moved(pictures, linear, shift, (2 * side, 2 * side)), 2)


def pasted(patches: Tensor, window: Tensor, side: int) -> Tensor:
    """(channel, row, column) of one window, put back in its place in the picture."""
    return cut(patches[None], inside(window, window.new_tensor(WHOLE))[None], side)[0]


def inside(windows: Tensor, boxes: Tensor) -> Tensor:
    """The boxes as the windows see them."""
    start, size = windows[..., :2].tile(2), (windows[..., 2:] - windows[..., :2]).tile(2)
    return (boxes - start) / size


def outside(window: Tensor, box: Tensor) -> Tensor:
    """The reverse of `inside`."""
    return window[:2].tile(2) + box * (window[2:] - window[:2]).tile(2)


def window_around(boxes: Tensor) -> Tensor:
    """Square, and wide enough for the margin and for what lies behind the nodule."""
    centres = (boxes[..., 2:] + boxes[..., :2]) / 2
    half = (_CONTEXT * (boxes[..., 2:] - boxes[..., :2]).amax(dim=-1, keepdim=True) + _LEAST_MARGIN) / 2
    return torch.cat([centres - half, centres + half], dim=-1)


def bounds(masks: Tensor) -> Tensor:
    """Of each (row, column) of booleans; the whole picture for an empty one."""
    lines = [masks.any(dim=dim).float() for dim in (-2, -1)]
    lows = [line.argmax(dim=-1) / line.shape[-1] for line in lines]
    return torch.stack([*lows, *(1 - line.flip(-1).argmax(dim=-1) / line.shape[-1] for line in lines)], dim=-1)


def likeliest_box(outline: Tensor) -> Tensor:
    """Around the most convincing blob in a map of probabilities."""
    fine = functional.interpolate(outline[None, None].float(), _OUTLINE_SIDE, mode="bilinear")[0, 0].cpu().numpy()
    blobs, _ = ndimage.label(fine >= min(0.5, fine.max() / 2))
    best = 1 + np.bincount(blobs.ravel(), np.square(np.square(fine)).ravel())[1:].argmax()
    return bounds(torch.from_numpy(blobs == best))
