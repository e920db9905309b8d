"""`register`: align one pair of scans."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from ..errors import InputError, listing
from ..files import PathLike
from ..imaging.geometry import Volume, apply, rotation_degrees
from ..imaging.itk import to_matrix, to_transform, volume_view
from ..imaging.masks import ALL_SEGMENTS, MaskFile
from ..imaging.reading import ImageFile, as_scan, read_volume
from ..imaging.registration.align import Aligner
from ..imaging.registration.alignment import Status
from ..imaging.registration.transform_files import ENDINGS, write_transform

Image: TypeAlias = sitk.Image | PathLike


@dataclass(frozen=True)
class Registration:
    transform: sitk.Transform
    """Maps fixed points to moving points, as `sitk.Resample(moving, fixed, transform)` expects."""
    status: Status
    score: float
    shift_mm: float
    """At the lesion, or in the middle of the fixed scan."""
    turn_degrees: float

    @property
    def doubtful(self) -> bool:
        """No trustworthy match was found, and `transform` is the identity."""
        return self.status == "doubtful"

    def save(self, path: PathLike) -> None:
        if Path(path).suffix not in ENDINGS:
            raise InputError(f"{path} is no name for an ITK transform.", f"End it in one of {listing(ENDINGS)}.")
        write_transform(Path(path), to_matrix(self.transform))


def register(fixed: Image, moving: Image, lesion: Image | None = None) -> Registration:
    """Align `moving` rigidly to `fixed`: at the `lesion`, a mask in the fixed scan's space, or else overall.

    Each is a SimpleITK image or a path.
    """
    fixed_scan, moving_scan = _scan(fixed, "The fixed image"), _scan(moving, "The moving image")
    marked, centre_mm = None, fixed_scan.grid.centre_mm
    if lesion is not None:
        in_memory = isinstance(lesion, sitk.Image)
        mask = MaskFile(ImageFile(volume_view(lesion), {}), "given") if in_memory else MaskFile.read(Path(lesion))
        marked = mask.lesion(ALL_SEGMENTS)
        if not marked.share_inside(fixed_scan.grid):
            where = "the fixed image" if isinstance(fixed, sitk.Image) else fixed
            raise InputError(f"The mask {mask.name} lies wholly outside {where}.", "Give a mask of the fixed scan.")
        centre_mm = marked.points_mm.mean(axis=0)
    found = Aligner(fixed_scan, marked).align(moving_scan)
    shift_mm = float(np.linalg.norm(apply(found.transform, centre_mm) - centre_mm))
    return Registration(
        to_transform(found.transform), found.status, found.score, shift_mm, rotation_degrees(found.transform)
    )


def _scan(image: Image, name: str) -> Volume:
    if not isinstance(image, sitk.Image):
        return read_volume(Path(image))
    if np.prod(image.GetSize()[3:]) > 1:
        raise InputError(f"{name} has four dimensions.", "Pass one of its volumes.")
    return as_scan(volume_view(image), name)
