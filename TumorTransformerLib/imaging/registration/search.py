"""Every translation at once, by FFT."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..geometry import Grid, apply, translation
from .edges import Blurred, Template, noise_level, orientations

# Neighbours of a peak within this many voxels are its own flanks, not rivals.
_PEAK_RADIUS = 3


@dataclass(frozen=True)
class Peak:
    transform: np.ndarray
    correlation: float


def search_grid(template: Grid, reach_mm: np.ndarray | float) -> Grid:
    """The template's grid, grown by the reach on every side."""
    return template.grown(np.ceil(np.round(reach_mm / template.spacing_mm, 2)))


def best_translations(
    template: Template, moving: Blurred, start: np.ndarray, reach_mm: np.ndarray | float, count: int
) -> list[Peak]:
    """The `count` best distinct shifts from `start`, best first."""
    grid = search_grid(template.grid, reach_mm)
    gradients = moving.gradients(grid.moved(start))
    correlation = _correlate(template, orientations(gradients, noise_level(gradients)))
    # Among equals, the smallest shift wins.
    steps = np.meshgrid(*(np.abs(np.arange(n) - n // 2) for n in correlation.shape), indexing="ij", sparse=True)
    correlation = correlation * (1 - 1e-4 * sum(steps))
    peaks = []
    for _ in range(count):
        index = np.array(np.unravel_index(correlation.argmax(), correlation.shape))
        shift_mm = apply(grid.to_lps, index) - template.grid.to_lps[:3, 3]
        peaks.append(Peak(start @ translation(shift_mm), float(correlation.max())))
        correlation[tuple(slice(max(at - _PEAK_RADIUS, 0), at + _PEAK_RADIUS + 1) for at in index)] = 0
    return peaks


def _correlate(template: Template, edges: np.ndarray) -> np.ndarray:
    """Weighted, normalised correlation at each place where the template fits into `edges`."""
    size = [fft.next_fast_len(count, real=True) for count in edges.shape[1:]]
    fits = tuple(slice(have - need + 1) for have, need in zip(edges.shape[1:], template.grid.shape, strict=True))
    moving = fft.rfftn(np.concatenate([edges, np.square(edges).sum(axis=0, keepdims=True)]), size, (1, 2, 3))
    # One axis at a time, so that the small template's padding is not transformed.
    fixed = fft.rfft(np.concatenate([template.weighted, template.weights[None]]), size[2], axis=3)
    fixed = fft.fft(fft.fft(fixed, size[1], axis=2), size[0], axis=1)
    moving *= np.conjugate(fixed, out=fixed)
    product, energy = fft.irfftn(np.stack([moving[:5].sum(axis=0), moving[5]]), size, (1, 2, 3))[:, *fits]
    # The floor keeps a sliver of overlap, or rounding in empty space, from looking like a match.
    return np.asarray(product / np.sqrt(np.maximum(energy, max(0.1 * float(energy.max()), 1e-12))))
