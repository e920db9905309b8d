"""From a nearby start to the best rigid transform, finer than a voxel."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry import Volume, about
from .edges import Blurred, Template, noise_level, orientations, turning
from .search import Peak

_MOST_STEPS = 20
_SLACK_VOXELS = 4
# Interpolation ripples the correlation by about this much.
_TOLERANCE = 1e-3
_LONGEST_STEP_VOXELS = 1.0
_CONVERGED_VOXELS = 0.02
# Leaves alone what the images do not determine, such as the turn of a ball.
_DAMPING = 0.02


class Refiner:
    """Quasi-Newton ascent of the edge correlation.

    Derivatives are those of the template, taken once (inverse composition), so a step costs one
    resampling. Parameters are in voxels: three shifts, and three turns measured at the box's radius.
    """

    def __init__(self, template: Template) -> None:
        grid = self.grid = template.grid
        self._axes, self._centre_mm, self._voxel_mm = grid.axes, grid.centre_mm, grid.spacing_mm[0]
        self._radius = max(grid.shape) / 3
        self._used = np.flatnonzero(template.weights)
        self._weights = template.weights.ravel()[self._used]
        edges = self._at_used(template.edges)
        self._weighted = (edges * self._weights).ravel()

        dk, dj, di = (self._at_used(slope) for slope in np.gradient(template.edges, axis=(1, 2, 3)))
        offsets = np.transpose(np.unravel_index(self._used, grid.shape)) - (np.array(grid.shape) - 1) / 2
        k, j, i = (offsets.T / self._radius).astype(np.float32)
        motions = np.stack([dk, dj, di, j * di - i * dj, i * dk - k * di, k * dj - j * dk])
        # Edges turn with the image. Without this, sliding along a skull would look like a change.
        motions[3:] += turning(edges + template.mean[:, None]) / np.float32(self._radius)
        # A motion that only rescales the template cannot change a correlation.
        motions -= (motions.reshape(6, -1) @ self._weighted)[:, None, None] * edges
        self._slopes = (motions * self._weights).reshape(6, -1)
        curvature = (self._slopes @ motions.reshape(6, -1).T).astype(float)
        self._inverse_curvature = np.linalg.inv(curvature + np.eye(6) * (_DAMPING * curvature.trace() / 6 + 1e-9))

    def surroundings(self, moving: Volume, start: np.ndarray) -> Blurred:
        """As much of the moving scan as a refinement from `start` can reach."""
        return Blurred(moving, self.grid.grown(_SLACK_VOXELS).moved(start), self._voxel_mm)

    def correlation(self, moving: Blurred, transform: np.ndarray) -> float:
        return self._measurer(moving, transform)(transform)[0]

    def refine(self, moving: Blurred, transform: np.ndarray, stiffness: float = 0.0) -> Peak:
        """`stiffness` is the correlation that a squared voxel of movement from the start must earn."""
        measure = self._measurer(moving, transform)
        correlation, ascent = measure(transform)
        travelled = np.zeros(6)
        inverse = self._inverse_curvature / max(correlation, 0.1)
        for _ in range(_MOST_STEPS):
            step = inverse @ ascent
            length = float(np.linalg.norm(step))
            if length < _CONVERGED_VOXELS:
                break
            step *= min(1.0, _LONGEST_STEP_VOXELS / length)
            moved = transform @ self._motion(step)
            new_correlation, new_ascent = measure(moved)
            further = travelled + step
            new_ascent -= 2 * stiffness * further
            if new_correlation - correlation < stiffness * (further @ further - travelled @ travelled) - _TOLERANCE:
                inverse = inverse * (0.3 * min(1.0, _LONGEST_STEP_VOXELS / length))
                continue
            transform, correlation, travelled = moved, new_correlation, further
            change, ascent = ascent - new_ascent, new_ascent
            if (bend := step @ change) > 0.02 * np.linalg.norm(step) * np.linalg.norm(change):  # BFGS
                projector = np.eye(6) - np.outer(step, change) / bend
                inverse = projector @ inverse @ projector.T + np.outer(step, step) / bend
        return Peak(transform, correlation)

    def _at_used(self, channels: np.ndarray) -> np.ndarray:
        return channels.reshape(len(channels), -1).take(self._used, axis=1)

    def _measurer(self, moving: Blurred, start: np.ndarray) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
        """Gives the correlation and its slope for transforms near `start`."""
        noise = noise_level(moving.gradients(self.grid.moved(start)))

        def measure(transform: np.ndarray) -> tuple[float, np.ndarray]:
            edges = orientations(self._at_used(moving.gradients(self.grid.moved(transform))), noise)
            edges /= max(float(np.sqrt(np.square(edges).sum(axis=0) @ self._weights)), 1e-6)
            return float(self._weighted @ edges.ravel()), -(self._slopes @ edges.ravel()).astype(float)

        return measure

    def _motion(self, step: np.ndarray) -> np.ndarray:
        turn = Rotation.from_rotvec(step[3:] / self._radius).as_matrix()
        return about(self._centre_mm, self._axes @ turn @ self._axes.T, self._axes @ step[:3] * self._voxel_mm)
