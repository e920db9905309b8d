"""What a pretrained encoder normalises away: each patch's intensities, and how it stands out in its lesion."""

import torch
from torch import Tensor
from torch.nn import functional

from .transfers import sent

PATCH = 16

# In order: mean; spread; mean, highest and lowest contrast against the lesion's median; that median;
# highest and lowest of what the other sequences do not explain; share of lesion.
# The gains bring each to about unit size.
_GAINS = (1.0, 2.0, 6.0, 3.0, 3.0, 1.0, 4.0, 4.0, 1.0)
CUE_COUNT = len(_GAINS)
_BRIGHTEST, _DARKEST, _LESION = 3, 4, 8

_RIM_PIXELS = 3
_RIDGE = 1e-3
_OUTSIDE_WEIGHT = 0.02
_STEEPEST_SLOPE = 12.0


def patch_cues(images_bchw: Tensor, lesion_bhw: Tensor, present_bc: Tensor) -> Tensor:
    """(batch, sequence, slice, patch, cue) for each image's middle slice. Images are (b, c, slice, y, x)."""
    images = images_bchw[:, :, 1:-1] * present_bc[..., None, None, None]
    lesion = lesion_bhw[:, None, 1:-1]
    # The rim is left out and the end slices count for half: there, most contrast is the lesion's edge.
    core = _eroded(lesion) * (lesion_bhw[:, None, :-2] + lesion_bhw[:, None, 2:]) / 2
    smooth = _smoothed(images)
    median = _lesion_median(smooth, lesion)
    contrast = (smooth - median[..., None, None, None]) * core
    unexplained = _unexplained(smooth, core) * core

    mean, share = _per_patch(images, "mean"), _per_patch(lesion, "mean").expand(-1, images.shape[1], -1, -1)
    cues = [
        mean,
        (_per_patch(images.square(), "mean") - mean.square()).clamp_min(0).sqrt(),
        *(_per_patch(contrast, how) for how in ("mean", "amax", "amin")),
        median[..., None, None] * share,
        *(_per_patch(unexplained, how) for how in ("amax", "amin")),
        share,
    ]
    return torch.stack(cues, dim=-1) * sent(torch.tensor(_GAINS), images.device)


def attention_prior(cues_bchnq: Tensor, present_bc: Tensor, heads: int) -> Tensor:
    """Logits, (batch, 1, slice, patch, head), that draw attention to the lesion and to what stands out in it.

    A few dozen cases are too few to learn from scratch where to look. The first head weighs the whole
    lesion evenly, and each further one leans harder towards unusual patches.
    """
    standing_out = cues_bchnq[..., _BRIGHTEST : _DARKEST + 1].abs().amax(dim=-1) / _GAINS[_BRIGHTEST]
    weights = (present_bc / present_bc.sum(dim=1, keepdim=True))[..., None, None]
    standing_out, lesion = (
        (cue * weights).sum(dim=1, keepdim=True) for cue in (standing_out, cues_bchnq[..., _LESION])
    )
    slopes = torch.tensor([0.0, *(_STEEPEST_SLOPE / 2**power for power in reversed(range(heads - 1)))])
    return (lesion + _OUTSIDE_WEIGHT).log()[..., None] + standing_out[..., None] * sent(slopes, lesion.device)


def _per_patch(values: Tensor, how: str) -> Tensor:
    # Rows first: that reduction runs over whole contiguous lines.
    reduce = getattr(torch, how)
    rows = reduce(values.unflatten(-2, (-1, PATCH)), dim=-2)
    return torch.as_tensor(reduce(rows.unflatten(-1, (-1, PATCH)), dim=-1)).flatten(-2)


def _neighbours(values: Tensor, dim: int, radius: int) -> list[Tensor]:
    padding = (radius, radius, 0, 0) if dim == -1 else (0, 0, radius, radius)
    padded = functional.pad(values.flatten(0, 1), padding, mode="replicate").unflatten(0, values.shape[:2])
    return [padded.narrow(dim, shift, values.shape[dim]) for shift in range(2 * radius + 1)]


def _smoothed(images: Tensor) -> Tensor:
    for dim in (-1, -2):
        before, at, after = _neighbours(images, dim, 1)
        images = (before + at).add_(after)
    return images.div_(9)


def _eroded(lesion: Tensor) -> Tensor:
    for dim in (-1, -2):
        lesion = torch.stack(_neighbours(lesion, dim, _RIM_PIXELS)).amin(dim=0)
    return lesion


def _lesion_median(images: Tensor, lesion: Tensor) -> Tensor:
    images, lesion = images[..., 1::3, 1::3].flatten(2), lesion[..., 1::3, 1::3].flatten(2)
    inside = lesion >= lesion.amax(dim=2, keepdim=True) / 2
    # By sorting, which every device has.
    middle = ((inside.sum(dim=2, keepdim=True) - 1) // 2).expand(-1, images.shape[1], -1)
    return images.masked_fill(~inside, torch.inf).sort(dim=2).values.gather(2, middle)[..., 0]


def _unexplained(images: Tensor, core: Tensor) -> Tensor:
    """Each sequence's residual after regression on the others within the lesion: enhancement, for one."""
    values, weights = images.flatten(2), core.flatten(2)
    weights = weights / weights.sum(dim=2, keepdim=True).clamp_min(1e-6)
    values = values - values @ weights.mT
    covariance = (values * weights) @ values.mT + _RIDGE * torch.eye(values.shape[1], device=values.device)
    precision = torch.linalg.inv_ex(covariance).inverse
    return ((precision / precision.diagonal(dim1=1, dim2=2)[..., None]) @ values).view_as(images)
