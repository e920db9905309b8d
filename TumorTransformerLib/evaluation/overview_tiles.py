"""A small picture of one lesion: its whole slice, and a close view with its outline."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

from ..imaging.geometry import Grid, Volume, apply, translation
from ..imaging.lesions import Lesion
from ..imaging.resampling import resample

SIDE = 144

_OUTLINE = (255, 196, 0)
_CLOSE_TO_LESION = 2.2


def draw_tile(scan: Volume, lesion: Lesion | None) -> bytes:
    """A JPEG, in the plane in which the scan was acquired, through the lesion's largest section."""
    grid = scan.grid
    is_thick = grid.spacing_mm.max() > 1.2 * grid.spacing_mm[0] and grid.shape[0] > 1
    across = int(grid.spacing_mm.argmax()) if is_thick else 0
    plane = [axis for axis in range(3) if axis != across]
    # The head is at the top of a coronal or sagittal picture.
    axes = grid.axes[:, [across, *plane]] * [1, -1 if across else 1, 1]
    middle = (np.array(grid.shape) - 1) / 2
    middle[across] = round(middle[across])
    views, whole_mm = [], grid.size_mm[plane].max()
    if lesion is not None:
        index = grid.index_of(lesion.points_mm)
        slices = np.rint(index[:, across]).clip(0, grid.shape[across] - 1).astype(int)
        middle[across] = np.bincount(slices).argmax()
        centre, size = lesion.bounds(axes)
        near = grid.index_of(centre)
        near[across] = middle[across]
        views.append((near, np.clip(_CLOSE_TO_LESION * size[1:].max(), 24 * grid.spacing_mm.min(), whole_mm)))
    views.insert(0, (middle, whole_mm))
    grids = [
        Grid.centred(apply(grid.to_lps, at), axes, (grid.spacing_mm[across], *[width / SIDE] * 2), (1, SIDE, SIDE))
        for at, width in views
    ]
    planes = [resample(scan, view)[0] for view in grids]
    finite = np.concatenate([values[np.isfinite(values)] for values in planes])
    low, high = np.percentile(finite, [0.5, 99.7]) if finite.size else (0, 1)
    pictures = []
    for view, values in zip(grids, planes, strict=True):
        grey = np.nan_to_num((values - low) / max(high - low, 1e-12) * 255).clip(0, 255).astype(np.uint8)
        picture = np.repeat(grey[..., None], 3, axis=-1)
        if lesion is not None:
            inside = _section(lesion, view)
            picture[ndimage.binary_dilation(inside) & ~inside] = _OUTLINE
        pictures.append(picture)
    Image.fromarray(np.hstack(pictures)).save(buffer := io.BytesIO(), "JPEG", quality=75, subsampling=0)
    return buffer.getvalue()


def _section(lesion: Lesion, view: Grid) -> np.ndarray:
    """A mask on a finer grid, or a flat box, may lie between slice centres. Then the view moves onto it."""
    share = resample(lesion.mask, view, outside=0)[0]
    if share.max() < 0.5:
        offset_mm = np.median(view.index_of(lesion.points_mm)[:, 0]) * view.to_lps[:3, 0]
        share = resample(lesion.mask, view.moved(translation(offset_mm)), outside=0)[0]
    return share >= 0.5
