"""A pack's images, as NRRD files that hold only voxels and their place; and boxes on them."""

import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..files import atomic
from ..imaging.geometry import Grid, Volume
from ..imaging.itk import to_image, volume_view
from .pack import Box


def write_image(path: Path, volume: Volume) -> None:
    """Colours are a last axis of the voxels."""
    voxels = volume.voxels
    if voxels.dtype.name not in ("uint8", "int16", "uint16"):
        voxels = np.nan_to_num(voxels.astype(np.float32), posinf=0, neginf=0)
    layers = np.moveaxis(voxels, -1, 0) if voxels.ndim == 4 else [voxels]
    images = [to_image(Volume(np.ascontiguousarray(layer, layer.dtype.name), volume.grid)) for layer in layers]
    with atomic(path) as scratch:
        sitk.WriteImage(sitk.Compose(images) if voxels.ndim == 4 else images[0], str(scratch), True, 1)


def read_image(path: Path) -> Volume:
    try:
        image = sitk.ReadImage(str(path))
    except RuntimeError as error:
        raise InputError(f"{path} is missing or damaged.", "Copy the whole pack again.") from error
    view = volume_view(image)
    return Volume(view.voxels.copy(), view.grid)


def fitted_box(box: Box, grid: Grid) -> Box:
    """A drawn box, cut to the image. Drawing on a slice gives it no depth, so it gets one."""
    low, high = np.reshape(np.array(box, float), (2, 3))
    first, last = grid.corners_mm.min(axis=0), grid.corners_mm.max(axis=0)
    size = high - low
    thin = size < grid.spacing_mm.min() / 2
    if grid.shape[0] == 1 and np.allclose(np.abs(grid.axes[2, 0]), 1):
        low[2], high[2], thin[2], size[2] = first[2], last[2], False, np.inf
        thin[:] = thin.any()
    if thin.sum() > 1:
        raise InputError("The box has no width.", "Draw it again: click two opposite corners of the lesion.")
    reach = thin * size[~thin].min() / 2
    low, high = np.maximum(low - reach, first), np.minimum(high + reach, last)
    if (high <= low).any():
        raise InputError("The box lies outside the image.", "Draw it again, around the lesion.")
    return list(np.concatenate([low, high]).round(4).tolist())


def painted_boxes(boxes: Mapping[int, Box], grid: Grid) -> Volume:
    """A label map over the part of `grid` that the boxes take, each in its value. Later ones lie on top."""
    corners = [list(itertools.product(*np.reshape(box, (2, 3)).T)) for box in boxes.values()]
    index = np.clip(np.rint(grid.index_of(corners)), 0, np.array(grid.shape) - 1).astype(int)
    starts, stops = index.min(axis=1), index.max(axis=1) + 1
    first = starts.min(axis=0)
    part = grid.part(tuple(map(slice, first.tolist(), stops.max(axis=0).tolist())))
    voxels = np.zeros(part.shape, np.uint8)
    for value, start, stop in zip(boxes, starts - first, stops - first, strict=True):
        voxels[tuple(map(slice, start, stop))] = value
    return Volume(np.pad(voxels, 1), part.grown(1))
