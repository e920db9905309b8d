"""Voxels and their place in the patient: LPS millimetres, arrays indexed [k, j, i].

A transform is a 4x4 matrix on LPS points that, like ITK's, maps fixed points to moving points.
"""

import hashlib
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

IDENTITY = np.eye(4)
IDENTITY.flags.writeable = False

# Columns: the k, j and i axes of an axial scan run superior, posterior and left.
AXIAL = np.eye(3)[:, ::-1]

# Settles a scan tilted by exactly 45 degrees the same way in every storage order.
_TIE_BREAK = np.array([[3e-4], [2e-4], [1e-4]])


def apply(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    return np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]


def affine(linear: ArrayLike, offset: ArrayLike) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    matrix[:3, 3] = offset
    return matrix


def translation(offset_mm: ArrayLike) -> np.ndarray:
    return affine(np.eye(3), offset_mm)


def about(centre_mm: np.ndarray, rotation: np.ndarray, shift_mm: ArrayLike = 0.0) -> np.ndarray:
    """Rotate about a point, then shift."""
    return affine(rotation, centre_mm - rotation @ centre_mm + np.asarray(shift_mm))


def rotation_degrees(transform: np.ndarray) -> float:
    return float(np.degrees(np.arccos(np.clip((np.trace(transform[:3, :3]) - 1) / 2, -1, 1))))


@dataclass(frozen=True, eq=False)
class Grid:
    """Voxel placement. The matrix may hold shear, which the one resampling then undoes."""

    shape: tuple[int, ...]
    to_lps: np.ndarray  # 4x4, from a (k, j, i) index to that voxel's centre

    @classmethod
    def centred(cls, centre_mm: ArrayLike, axes: np.ndarray, spacing_mm: ArrayLike, shape: ArrayLike) -> "Grid":
        counts = np.broadcast_to(shape, 3).astype(int)
        steps = axes * np.asarray(spacing_mm)
        return cls(tuple(counts.tolist()), affine(steps, centre_mm - steps @ ((counts - 1) / 2)))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Grid":
        return cls(tuple(content["shape"]), np.array(content["to_lps"]))

    def to_json(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "to_lps": self.to_lps.tolist()}

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.to_lps[:3, :3], axis=0)

    @property
    def size_mm(self) -> np.ndarray:
        return self.spacing_mm * self.shape

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.to_lps[:3, :3])))

    @property
    def centre_mm(self) -> np.ndarray:
        return apply(self.to_lps, (np.array(self.shape) - 1) / 2)

    @property
    def axes(self) -> np.ndarray:
        """The perpendicular unit vectors nearest to the k, j and i axes, as columns."""
        left, _, right = np.linalg.svd(self.to_lps[:3, :3] / self.spacing_mm)
        return left @ right

    @property
    def skew_degrees(self) -> float:
        """How far the worst pair of axes is from perpendicular."""
        directions = self.to_lps[:3, :3] / self.spacing_mm
        return float(np.degrees(np.arcsin(min(np.abs(directions.T @ directions - np.eye(3)).max(), 1))))

    @property
    def corners_mm(self) -> np.ndarray:
        """The outer corners of the outermost voxels."""
        return apply(self.to_lps, list(itertools.product(*[(-0.5, count - 0.5) for count in self.shape])))

    def index_of(self, points_mm: ArrayLike) -> np.ndarray:
        return apply(np.linalg.inv(self.to_lps), points_mm)

    def contains(self, points_mm: ArrayLike) -> np.ndarray:
        index = self.index_of(points_mm)
        return np.asarray(((index >= -0.5) & (index <= np.array(self.shape) - 0.5)).all(axis=-1))

    def moved(self, transform: np.ndarray) -> "Grid":
        return Grid(self.shape, transform @ self.to_lps)

    def with_shape(self, shape: ArrayLike) -> "Grid":
        """The same box, divided into other voxels."""
        counts = np.asarray(shape)
        ratio = np.array(self.shape) / counts
        return Grid(tuple(counts.tolist()), self.to_lps @ affine(np.diag(ratio), (ratio - 1) / 2))

    def part(self, window: tuple[slice, ...]) -> "Grid":
        start = [side.start for side in window]
        return Grid(tuple(side.stop - side.start for side in window), self.to_lps @ translation(start))

    def grown(self, voxels: ArrayLike) -> "Grid":
        """With this many more voxels on both sides of each axis."""
        extra = np.broadcast_to(voxels, 3).astype(int)
        return Grid(tuple((2 * extra + self.shape).tolist()), self.to_lps @ translation(-extra))

    def window_over(self, other: "Grid", margin: int = 1) -> tuple[slice, ...]:
        """The voxels under another grid: at least one, the nearest, even where the two do not meet."""
        index = self.index_of(other.corners_mm)
        shape = np.array(self.shape)
        # Rounded, so that a header's last digit cannot change the window.
        start = np.clip(np.floor(index.min(axis=0).round(2)) - margin + 1, 0, shape - 1)
        stop = np.clip(np.ceil(index.max(axis=0).round(2)) + margin, start + 1, shape)
        return tuple(slice(int(low), int(high)) for low, high in zip(start, stop, strict=True))

    def matches(self, other: "Grid") -> bool:
        """Whether both hold the same voxels up to rounding, in any storage order."""
        mine, theirs = self.canonical()[0], other.canonical()[0]
        error_mm = np.abs(mine.corners_mm - theirs.corners_mm).max()
        return mine.shape == theirs.shape and bool(error_mm < 0.05 * self.spacing_mm.min())

    def canonical(self) -> tuple["Grid", tuple[int, ...], tuple[int, ...]]:
        """The most nearly axial storage of these voxels, with the axis order and flips that give it."""
        agreement = AXIAL.T @ (self.to_lps[:3, :3] / self.spacing_mm)
        weighted = np.abs(agreement) + _TIE_BREAK * agreement * np.roll(agreement, 1, axis=0)
        order = max(itertools.permutations(range(3)), key=lambda axes: weighted[range(3), axes].sum())
        flips = tuple(axis for axis in range(3) if agreement[axis, order[axis]] < 0)
        shape = tuple(self.shape[axis] for axis in order)
        to_lps = self.to_lps[:, [*order, 3]]
        for axis in flips:
            to_lps[:, 3] += to_lps[:, axis] * (shape[axis] - 1)
            to_lps[:, axis] *= -1
        return Grid(shape, to_lps), order, flips


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: np.ndarray
    grid: Grid

    def canonical(self) -> "Volume":
        """A view in which all 48 storage orders of a scan are the same array."""
        grid, order, flips = self.grid.canonical()
        return Volume(np.flip(self.voxels.transpose(order), flips), grid)

    def part(self, window: tuple[slice, ...]) -> "Volume":
        return Volume(self.voxels[window], self.grid.part(window))

    @property
    def peak_mm(self) -> np.ndarray:
        return apply(self.grid.to_lps, np.unravel_index(self.voxels.argmax(), self.grid.shape))

    def sample(self, most: int = 50_000) -> np.ndarray:
        """Finite values from a regular subset of the voxels, for statistics."""
        step = max(1, round((self.voxels.size / most) ** (1 / 3)))
        values = self.voxels[::step, ::step, ::step].astype(np.float32).ravel()
        return values[np.isfinite(values)]

    def content_hash(self) -> str:
        """Identifies the picture whatever its file format, number type, header or storage order."""
        hasher = hashlib.sha256()
        for plane in self.canonical().voxels:
            hasher.update(np.ascontiguousarray(plane, dtype="<f4").data)
        return hasher.hexdigest()[:32]
