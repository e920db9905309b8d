"""A pack's images: NRRD files that hold voxels and their place, and nothing else."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..files import atomic
from ..imaging.geometry import Volume
from ..imaging.itk import to_image, volume_view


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
