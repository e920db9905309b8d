"""The one interpolation from source voxels to another grid."""

import numpy as np
import SimpleITK as sitk

from .geometry import Grid, Volume, affine

MOST_SAMPLES_PER_AXIS = 4


class Sampler:
    """Interpolates one volume linearly onto any number of grids. Not for sharing between threads."""

    def __init__(self, volume: Volume) -> None:
        self._from_lps = np.linalg.inv(volume.grid.to_lps)
        # Geometry stays in our matrices, so that shear needs no special case.
        self._image = sitk.GetImageFromArray(np.ascontiguousarray(volume.voxels, np.float32), isVector=False)
        self._filter = sitk.ResampleImageFilter()
        self._filter.SetInterpolator(sitk.sitkLinear)

    def onto(self, grid: Grid, outside: float = np.nan) -> np.ndarray:
        to_source = self._from_lps @ grid.to_lps
        linear, offset = to_source[2::-1, 2::-1], to_source[2::-1, 3]
        self._filter.SetTransform(sitk.AffineTransform(linear.ravel().tolist(), offset.tolist()))
        self._filter.SetSize(grid.shape[::-1])
        self._filter.SetDefaultPixelValue(outside)
        # Waking threads costs more than a small grid does.
        self._filter.SetNumberOfWorkUnits(1 + int(np.prod(grid.shape)) // 100_000)
        return np.asarray(sitk.GetArrayFromImage(self._filter.Execute(self._image)))


def resample(volume: Volume, grid: Grid, outside: float = np.nan) -> np.ndarray:
    """Linear interpolation at the centres of the grid's voxels."""
    return Sampler(volume.part(volume.grid.window_over(grid))).onto(grid, outside)


def resample_averaging(volume: Volume, grid: Grid, outside: float = np.nan) -> np.ndarray:
    """Like `resample`, but a large voxel averages what it covers, so that no thin slice is skipped."""
    source_steps = np.abs(np.linalg.inv(volume.grid.to_lps) @ grid.to_lps)[:3, :3].max(axis=0)
    samples = np.clip(np.floor(source_steps + 0.49), 1, MOST_SAMPLES_PER_AXIS).astype(int)
    fine = grid.with_shape(samples * grid.shape)
    return block_mean(Volume(resample(volume, fine, outside), fine), samples).voxels


def block_mean(volume: Volume, factors: np.ndarray) -> Volume:
    """Average blocks of voxels, dropping what is left over at the far edges."""
    factors = np.clip(factors, 1, volume.grid.shape).astype(int)
    voxels = volume.voxels
    # The axis that is outermost in memory goes first: that pass is the largest, and then contiguous.
    for axis in np.argsort([-abs(stride) for stride in voxels.strides]).tolist():
        factor = int(factors[axis])
        stop = voxels.shape[axis] // factor * factor
        parts = [voxels[(slice(None),) * axis + (slice(first, stop, factor),)] for first in range(factor)]
        voxels = parts[0].astype(np.float32, copy=factor > 1)
        for part in parts[1:]:
            voxels += part
    to_source = affine(np.diag(factors), (factors - 1) / 2)
    return Volume(voxels / np.float32(factors.prod()), Grid(voxels.shape, volume.grid.to_lps @ to_source))
