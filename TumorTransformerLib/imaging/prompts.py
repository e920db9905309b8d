"""A spatial prompt from two class averages.

It uses only what numpy's arrays and torch's tensors share. So a panel redraws it at once without torch, and training
makes it on the GPU.
"""

from typing import Any

Voxels = Any

_FOREGROUND_SHARE = 0.1
_EPSILON_SHARE = 0.5


def body(positive: Voxels, negative: Voxels) -> Voxels:
    total = positive.clip(0) + negative.clip(0)
    return total > _FOREGROUND_SHARE * total[total >= total.mean()].mean()


def difference(positive: Voxels, negative: Voxels) -> Voxels:
    """From 0 to 1. Taken literally, the paper's ratio is 1 in empty air and unbounded on signed values."""
    positive, negative, inside = positive.clip(0), negative.clip(0), body(positive, negative)
    if not inside.any():
        return 0 * positive
    total = positive + negative
    return inside * abs(positive - negative) / (total + _EPSILON_SHARE * total[inside].mean())


def spatial_prompt(differences: Voxels, top_share: float, window: int, window_share: float) -> Voxels:
    """The top share of the body's voxels, and then the places where they fill enough of a window."""
    values = differences[differences > 0]
    if not (count := round(top_share * len(values))):
        return differences < 0
    filled, size = 1 * (differences >= values[values.argsort()[-count]]), 1
    for axis, length in enumerate(differences.shape):
        if length > 1:
            filled, size = _window_sums(filled.swapaxes(0, axis), window).swapaxes(0, axis), size * window
    return filled >= max(window_share * size, 1) - 1e-4 * size


def _window_sums(counts: Voxels, window: int) -> Voxels:
    """Along the first axis, with nothing beyond its ends."""
    sums = 1 * counts
    for step in range(1, window // 2 + 1):
        sums[step:] += counts[:-step]
        if 2 * step < window:
            sums[:-step] += counts[step:]
    return sums
