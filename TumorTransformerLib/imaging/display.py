"""How a scan is first shown: its grey levels and its plane."""

from collections.abc import Sequence

import numpy as np

from .crop_geometry import tissue_grid
from .geometry import Grid, Volume
from .lesions import Lesion

PLANES = ("Axial", "Coronal", "Sagittal")


def grey_window(scan: Volume, lesion: Lesion | None = None) -> tuple[float, float]:
    """Set by the lesion's neighbourhood, so that neither air nor bright fat far away flattens it."""
    if scan.voxels.dtype == np.uint8 and scan.grid.shape[0] == 1:
        return 0.0, 255.0  # a picture was windowed when it was saved
    values = (scan.part(scan.grid.window_over(tissue_grid(scan.grid, lesion))) if lesion else scan).sample()
    low, high = np.percentile(values, [0.5, 99.9]).tolist() if values.size else (0.0, 1.0)
    return low, high + 0.1 * (high - low) if high > low else low + 1


def checkered(scan: Volume, window: Sequence[float], tile_mm: float = 15.0) -> Volume:
    """The scan in grey levels from 1 to 255, with every other tile 0."""
    grey = np.empty(scan.grid.shape, np.uint8)
    k, j, i = (
        (np.arange(n) * mm // tile_mm).astype(int) for n, mm in zip(grey.shape, scan.grid.spacing_mm, strict=True)
    )
    kept = (j[:, None] + i) % 2
    for at, plane in enumerate(scan.voxels):
        levels = np.nan_to_num((plane - np.float32(window[0])) / np.float32(window[1] - window[0])).clip(0, 1)
        grey[at] = np.where(kept == k[at] % 2, 1 + 254 * levels, 0)
    return Volume(grey, scan.grid)


def sharpest_plane(canonical: Grid) -> str:
    """The plane that the scan was acquired in, or axial if its voxels are nearly cubes."""
    thickness = np.where(np.array(canonical.shape) == 1, np.inf, canonical.spacing_mm) * [1.3, 1, 1]
    return PLANES[int(thickness.argmax())]
