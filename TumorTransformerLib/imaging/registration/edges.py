"""What two contrasts have in common: the orientation of their edges, whichever side is brighter."""

import numpy as np
from scipy import ndimage

from ..geometry import Grid, Volume
from ..resampling import Sampler, block_mean

# Gradients below the typical one count as noise. In a noise-free image that would be zero.
_NOISE_FLOOR = 0.02
_THINNEST_VOXELS = 3.2


class Blurred:
    """The part of a scan under `region`, blurred so that it can be sampled every `spacing_mm`."""

    def __init__(self, volume: Volume, region: Grid, spacing_mm: float) -> None:
        factors = np.maximum(np.floor(spacing_mm / volume.grid.spacing_mm + 0.1), 1)
        coarse = block_mean(volume.part(volume.grid.window_over(region, 3 * int(factors.max()))), factors)
        voxels = coarse.voxels
        if not (finite := np.isfinite(voxels)).all():
            voxels[~finite] = np.median(voxels[finite]) if finite.any() else 0
        voxel_mm = coarse.grid.spacing_mm
        sigmas = np.sqrt(np.maximum(spacing_mm**2 * 0.36 - voxel_mm**2 / 12, 0)) / voxel_mm
        voxels = ndimage.gaussian_filter(voxels, sigmas, mode="nearest", truncate=2.0)
        # A slab too thin to hold a gradient is thickened, so that its in-plane edges still count.
        extra = np.ceil(np.maximum(_THINNEST_VOXELS * spacing_mm - volume.grid.size_mm, 0) / voxel_mm / 2).astype(int)
        grid = coarse.grid.grown(extra)
        self._sampler = Sampler(Volume(np.pad(voxels, np.transpose([extra, extra]), mode="edge"), grid))

    def gradients(self, grid: Grid) -> np.ndarray:
        """Differences along the grid's axes, as (3, k, j, i); NaN beyond the scan."""
        values = self._sampler.onto(grid.grown(1))
        inner = slice(1, -1)
        gradients = np.empty((3, *grid.shape), np.float32)
        np.subtract(values[2:, inner, inner], values[:-2, inner, inner], out=gradients[0])
        np.subtract(values[inner, 2:, inner], values[inner, :-2, inner], out=gradients[1])
        np.subtract(values[inner, inner, 2:], values[inner, inner, :-2], out=gradients[2])
        return gradients


def noise_level(gradients: np.ndarray) -> float:
    """The squared gradient at which an edge counts for half."""
    squares = np.square(gradients[:, ::2, ::2, ::2]).sum(axis=0)
    squares = squares[squares > 0]
    if not squares.size:
        return 1.0
    return float(max(np.median(squares), _NOISE_FLOOR * squares.mean(), 1e-30))


def orientations(gradients: np.ndarray, noise: float) -> np.ndarray:
    """Five channels whose dot product grows with the squared cosine between two edges.

    They are the traceless part of the gradient's outer product: zero where there is no edge or no
    scan, and zero on average between unrelated edges.
    """
    scale = np.square(gradients).sum(axis=0)
    beyond = np.isnan(scale)
    scale += np.float32(noise)
    unit = gradients / np.sqrt(scale)
    np.copyto(unit, 0, where=beyond)
    k, j, i = unit
    jj, ii = j * j, i * i
    channels = np.empty((5, *k.shape), np.float32)
    np.multiply(k, j, out=channels[0])
    np.multiply(k, i, out=channels[1])
    np.multiply(j, i, out=channels[2])
    np.multiply(ii - jj, np.float32(0.5), out=channels[3])
    np.multiply(2 * k * k - jj - ii, np.float32(12**-0.5), out=channels[4])
    return channels


def turning(edges: np.ndarray) -> np.ndarray:
    """How the five channels change per radian as the frame turns about k, j and i: (3, 5, ...)."""
    kj, ki, ji, flat, tall = edges
    root = np.float32(3**0.5)
    return np.array(
        [
            [ki, -kj, 2 * flat, -2 * ji, np.zeros_like(tall)],
            [-ji, root * tall - flat, kj, ki, -root * ki],
            [-flat - root * tall, ji, -ki, kj, root * kj],
        ]
    )


class Template:
    """The fixed image's edges in a box. The higher `focus`, the more its middle counts."""

    def __init__(self, fixed: Volume, grid: Grid, focus: int) -> None:
        self.grid = grid
        gradients = Blurred(fixed, grid, grid.spacing_mm[0]).gradients(grid)
        self.edges = orientations(gradients, noise_level(gradients))
        self.weights = np.isfinite(gradients).all(axis=0).astype(np.float32)
        if focus:
            k, j, i = np.meshgrid(*(np.linspace(-1, 1, n) for n in grid.shape), indexing="ij", sparse=True)
            self.weights *= np.clip(1.15 - (k * k + j * j + i * i), 0, 1).astype(np.float32) ** focus
        # Thick slices favour some orientations in any image, which says nothing about alignment.
        total = max(float(self.weights.sum()), 1e-6)
        mean = (self.edges * self.weights).sum(axis=(1, 2, 3), keepdims=True) / total
        self.edges -= mean
        norm = max(float(np.sqrt((np.square(self.edges) * self.weights).sum())), 1e-6)
        self.edges /= norm
        self.mean = mean.ravel() / norm
        self.weighted = self.edges * self.weights
