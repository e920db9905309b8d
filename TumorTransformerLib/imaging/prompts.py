"""A spatial prompt from two class averages. Needs only numpy and scipy, so that a panel can redraw it at once."""

import numpy as np
from scipy import ndimage

_FOREGROUND_SHARE = 0.1
_EPSILON_SHARE = 0.5


def body(positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    total = positive.clip(0) + negative.clip(0)
    return np.asarray(total > _FOREGROUND_SHARE * total[total >= total.mean()].mean())


def difference(positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """From 0 to 1. Taken literally, the paper's ratio is 1 in empty air and unbounded on signed values."""
    positive, negative, inside = positive.clip(0), negative.clip(0), body(positive, negative)
    if not inside.any():
        return np.zeros_like(positive)
    total = positive + negative
    return np.where(inside, np.abs(positive - negative) / (total + _EPSILON_SHARE * total[inside].mean()), 0)


def spatial_prompt(differences: np.ndarray, top_share: float, window: int, window_share: float) -> np.ndarray:
    """The top share of the body's voxels, and then the places where they fill enough of a window."""
    values = differences[differences > 0]
    if not (count := round(top_share * values.size)):
        return np.zeros(differences.shape, bool)
    top = differences >= np.partition(values, -count)[-count]
    size = [window if length > 1 else 1 for length in top.shape]
    filled = ndimage.uniform_filter(top.astype(np.float32), size, mode="constant")
    return np.asarray(filled >= max(window_share, 1 / np.prod(size)) - 1e-4)
