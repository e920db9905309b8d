"""Where a crop lies. Needs only numpy, so that a panel can draw it at once."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from .geometry import Grid
from .lesions import Lesion

CROP_SHAPE = (16, 128, 128)
# The network sees this much of a crop: a random window in training, the central one otherwise.
WINDOW_SHAPE = (14, 112, 112)
PICTURE_SHAPE = (1, 448, 448)

POINT_BOX_MM = 30.0
TISSUE_MARGIN_MM = 25.0
_TISSUE_SHAPE = (24, 40, 40)
_MARGIN_MM = np.array([3.0, 6.0, 6.0])
# The challenge's 2 slices and 16 pixels, at its usual voxel size.
_PAPER_MARGIN_MM = np.array([5.0, 12.0, 12.0])


@dataclass(frozen=True)
class CropSettings:
    as_published: bool = False
    """Stretch each axis to the lesion and scale each crop from 0 to 1, as the paper does."""
    whole_volume: bool = False
    """For cohorts with no lesion marked."""

    layout: Literal["window", "volume", "picture"] = "window"
    """The network gets a window of the crop; or all of it; or a whole 2D image in its own grey levels."""
    shape: tuple[int, ...] = CROP_SHAPE
    placed: bool = True
    """False for bare arrays, whose axes could be any of the patient's."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "CropSettings":
        return replace(cls(**content), shape=tuple(content.get("shape", CROP_SHAPE)))

    def to_json(self) -> dict[str, Any]:
        """Hashes of this name caches and runs, so a window's has only the two fields that it ever had."""
        return dict(list(asdict(self).items())[: 2 if self.layout == "window" else None])

    @property
    def seen(self) -> tuple[slice, ...]:
        """The part of a crop that the network is given when it predicts."""
        window = WINDOW_SHAPE if self.layout == "window" else self.shape
        return tuple(slice((n - w) // 2, (n + w) // 2) for n, w in zip(self.shape, window, strict=True))

    @property
    def by_tissue(self) -> bool:
        return not self.as_published and self.layout != "picture"


def crop_grid(reference: Grid, lesion: Lesion | None, settings: CropSettings) -> Grid:
    """Centred on the lesion, along the axes of the canonical reference scan, so its slices stay sharp."""
    centre_mm, size_mm = _bounds(reference, None if settings.layout == "picture" else lesion)
    if settings.layout != "window":
        size_mm = size_mm + 2 * _MARGIN_MM * (lesion is not None and settings.layout == "volume")
        if (settings.layout == "volume" and lesion is not None) or (
            settings.layout == "picture" and not settings.as_published
        ):
            size_mm[1:] = size_mm[1:].max()
        if reference.shape[0] == 1:
            size_mm[0] = reference.size_mm[0]
        return Grid.centred(centre_mm, reference.axes, size_mm / settings.shape, settings.shape)
    if settings.as_published:
        size_mm = size_mm + 2 * _PAPER_MARGIN_MM * (lesion is not None)
    else:
        size_mm = (size_mm + 2 * _MARGIN_MM * (lesion is not None)) * CROP_SHAPE / WINDOW_SHAPE
        size_mm[1:] = size_mm[1:].max()
    return Grid.centred(centre_mm, reference.axes, size_mm / CROP_SHAPE, CROP_SHAPE)


def tissue_grid(reference: Grid, lesion: Lesion | None) -> Grid:
    """The neighbourhood whose normal tissue sets the intensity scale."""
    centre_mm, size_mm = _bounds(reference, lesion)
    size_mm = np.minimum(size_mm + 2 * TISSUE_MARGIN_MM * (lesion is not None), 2 * reference.size_mm)
    return Grid.centred(centre_mm, reference.axes, size_mm / _TISSUE_SHAPE, _TISSUE_SHAPE)


def _bounds(reference: Grid, lesion: Lesion | None) -> tuple[np.ndarray, np.ndarray]:
    if lesion is None:
        return reference.centre_mm, reference.size_mm
    centre_mm, size_mm = lesion.bounds(reference.axes)
    return centre_mm, np.full(3, POINT_BOX_MM) if lesion.kind == "point" else size_mm
