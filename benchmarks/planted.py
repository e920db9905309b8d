"""Known misalignments, planted in real scans."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from TumorTransformerLib.imaging.geometry import Grid, Volume, about, apply
from TumorTransformerLib.imaging.resampling import resample_averaging
from TumorTransformerLib.jobs.phantoms import random_direction

# The surroundings move as one out to the first radius, and not at all beyond the second.
CARRIED_MM, STILL_MM = 30.0, 60.0


@dataclass(frozen=True)
class Planted:
    moving: Volume
    truth: np.ndarray  # from a point near the lesion in the untouched scan to where it now lies


def plant(scan: Volume, lesion_mm: np.ndarray, random: np.random.Generator, local: bool) -> Planted:
    """Move the scan by 5-30 mm and up to 8 degrees; if `local`, the surroundings by 10-15 mm more."""
    turn = Rotation.from_rotvec(random_direction(random) * random.uniform(2, 8), degrees=True).as_matrix()
    motion = about(scan.grid.centre_mm, turn, random_direction(random) * random.uniform(5, 30))
    moved_grid = scan.grid.moved(motion)
    if not local:
        return Planted(Volume(scan.voxels, moved_grid), motion)
    while True:  # a lesion pushed out of the slab could not be aligned by anyone
        shift_mm = random_direction(random) * random.uniform(10, 15)
        if scan.grid.contains(lesion_mm + 1.2 * shift_mm):
            break
    index = np.indices(scan.grid.shape, dtype=np.float32).reshape(3, -1).T
    distance_mm = np.linalg.norm(apply(scan.grid.to_lps, index) - lesion_mm - shift_mm, axis=1)
    near = distance_mm < STILL_MM
    carried = (1 + np.cos(np.pi * np.clip((distance_mm[near] - CARRIED_MM) / (STILL_MM - CARRIED_MM), 0, 1))) / 2
    source = index[near] - carried[:, None] * np.linalg.solve(scan.grid.to_lps[:3, :3], shift_mm)
    voxels = scan.voxels.copy().ravel()
    voxels[near] = ndimage.map_coordinates(scan.voxels, source.T, order=1, mode="nearest")
    return Planted(Volume(voxels.reshape(scan.grid.shape), moved_grid), motion @ about(lesion_mm, np.eye(3), shift_mm))


def posed(scan: Volume, grid: Grid, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The scan moved at random onto this grid, with a gain, shading and noise of its own; and that motion."""
    turn = Rotation.from_rotvec(random_direction(random) * random.uniform(0, 15), degrees=True).as_matrix()
    motion = about(grid.centre_mm, turn, random_direction(random) * random.uniform(0, 15))
    voxels = resample_averaging(Volume(scan.voxels, scan.grid.moved(motion)), grid, outside=0)
    shading = ndimage.zoom(random.uniform(0.85, 1.15, (3, 3, 3)), np.array(grid.shape) / 3, order=1)
    voxels = voxels / np.percentile(voxels, 90) * random.uniform(0.8, 1.2) * shading
    return np.abs(voxels + random.normal(0, 0.05, grid.shape)).astype(np.float32), motion
