"""A lesion in patient space, whether it was marked as a mask, a box or a point."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .geometry import AXIAL, Grid, Volume, apply

Kind = Literal["mask", "box", "point"]

# A point has no outline. Its statistics come from a ball of this size around it.
POINT_DIAMETER_MM = 10.0
_ELLIPSOID_VOXELS = 25


@dataclass(frozen=True, eq=False)
class Lesion:
    kind: Kind
    mask: Volume  # boolean, canonical, tight around the lesion with a border of one voxel

    @classmethod
    def from_mask(cls, mask: Volume, kind: Kind = "mask") -> "Lesion":
        """`mask` is boolean and not empty."""
        mask = mask.canonical()
        occupied = [np.flatnonzero(mask.voxels.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        tight = mask.voxels[tuple(slice(index[0], index[-1] + 1) for index in occupied)]
        bordered = tuple(slice(int(index[0]) - 1, int(index[-1]) + 2) for index in occupied)
        return cls(kind, Volume(np.pad(tight, 1), mask.grid.part(bordered)))

    @classmethod
    def from_box(cls, low_mm: ArrayLike, high_mm: ArrayLike, kind: Kind = "box") -> "Lesion":
        """The ellipsoid inside the box, since a box's corners are seldom lesion."""
        low, high = np.asarray(low_mm, float), np.asarray(high_mm, float)
        size_mm = np.maximum(np.abs(high - low), 1.0)  # a box drawn on one slice has no depth
        grid = Grid.centred((low + high) / 2, AXIAL, size_mm[::-1] / _ELLIPSOID_VOXELS, _ELLIPSOID_VOXELS)
        offsets = (np.indices(grid.shape) + 0.5) / _ELLIPSOID_VOXELS - 0.5
        return cls.from_mask(Volume((offsets**2).sum(axis=0) <= 0.25, grid), kind)

    @classmethod
    def from_point(cls, point_mm: ArrayLike) -> "Lesion":
        point = np.asarray(point_mm, float)
        return cls.from_box(point - POINT_DIAMETER_MM / 2, point + POINT_DIAMETER_MM / 2, "point")

    @cached_property
    def points_mm(self) -> np.ndarray:
        return apply(self.mask.grid.to_lps, np.argwhere(self.mask.voxels))

    @property
    def volume_mm3(self) -> float:
        return len(self.points_mm) * self.mask.grid.voxel_mm3

    def bounds(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centre, and the size along `axes`, of the smallest such box around the lesion."""
        along = axes.T @ self.points_mm.T
        low, high = along.min(axis=1), along.max(axis=1)
        voxel_mm = np.abs(axes.T @ self.mask.grid.to_lps[:3, :3]).sum(axis=1)
        return axes @ ((low + high) / 2), high - low + voxel_mm

    def share_inside(self, grid: Grid) -> float:
        return float(grid.contains(self.points_mm).mean())

    def moved(self, transform: np.ndarray) -> "Lesion":
        return Lesion(self.kind, Volume(self.mask.voxels, self.mask.grid.moved(transform)))
