"""Synthetic ultrasound pictures: a dark nodule whose margin grows rougher with its category."""

import numpy as np
from scipy import ndimage

CATEGORIES, COLUMNS = ("3", "4a", "5"), ("x_min", "y_min", "x_max", "y_max")


def picture(seed, roughness):
    """Wider than it is tall, so that a slip between x and y or in the padding shows."""
    random = np.random.default_rng(seed)
    y, x = np.indices((120, 200))
    cx, cy, radius = random.uniform(40, 160), random.uniform(35, 85), random.uniform(14, 20)
    edge = 1 + 0.14 * roughness * np.sin(7 * np.arctan2(y - cy, x - cx))
    nodule = np.hypot((x - cx) / 1.3, y - cy) < radius * edge
    speckle = ndimage.gaussian_filter(random.rayleigh(110, nodule.shape), 0.8)
    rows, columns = np.nonzero(nodule)
    box = [columns.min() - 0.5, rows.min() - 0.5, columns.max() + 0.5, rows.max() + 0.5]
    return (speckle * np.where(nodule, 0.4 - 0.15 * roughness, 1)).clip(1, 255).astype(np.uint8), nodule, box
