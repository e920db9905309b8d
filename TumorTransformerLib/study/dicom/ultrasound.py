"""Ultrasound stills and cines as pictures: RGB or grey, with the scale, and black outside the scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset
from pydicom.pixels import apply_color_lut
from scipy import ndimage
from scipy.spatial import ConvexHull

from ...errors import InputError
from .pixels import decoded

MOST_VIEWS = 32

_PLANE_OF_TISSUE, _CENTIMETRES = 1, 3
_GREY_AND_COLOUR_BARS = (13, 14)
_CORNERS = ("RegionLocationMinX0", "RegionLocationMinY0", "RegionLocationMaxX1", "RegionLocationMaxY1")
_NOISE = 2  # grey levels that compression adds to a plain background
_INK = 96
_STROKES_ACROSS = 70  # no letter's stroke is as wide as this share of the screen


@dataclass(frozen=True)
class Views:
    pictures: list[np.ndarray]
    pixel_mm: float | None
    doubt: str


def frames_to_use(count: int) -> list[int]:
    return sorted(set(np.linspace(0, count - 1, min(count, MOST_VIEWS)).round().astype(int).tolist()))


def read_views(dataset: Dataset, indices: Sequence[int]) -> Views:
    """Nothing is cropped, so pixel coordinates stay the source's."""
    pictures = [_eight_bit(frame, dataset) for frame in decoded(dataset, indices)]
    rows, columns = pictures[0].shape[:2]
    grey = np.max([picture.reshape(rows, columns, -1).max(axis=-1) for picture in pictures], axis=0)
    listed = dataset.get("SequenceOfUltrasoundRegions", [])
    regions = [
        region
        for region in listed
        if region.get("RegionSpatialFormat") == _PLANE_OF_TISSUE
        and region.get("RegionDataType") not in _GREY_AND_COLOUR_BARS
        and all(region.get(corner) is not None for corner in _CORNERS)
    ]
    # Some scanners end a region one past the last pixel. Any more, and the picture was resized afterwards.
    stale = any(region.RegionLocationMaxX1 > columns or region.RegionLocationMaxY1 > rows for region in regions)
    if regions and not stale:
        inside = np.zeros((rows, columns), bool)
        for left, top, right, bottom in ([region.get(corner) for corner in _CORNERS] for region in regions):
            inside[top : bottom + 1, left : right + 1] = True
        inside &= ~_writing(grey * inside)
        pixel_mm = _one_scale([step for region in regions for step in _steps_mm(region)])
        doubt = "" if pixel_mm else "Its regions give no single pixel size, so it has no scale."
    else:
        inside = _scan_area(grey)
        pixel_mm = None if stale else _one_scale([float(step) for step in dataset.get("PixelSpacing") or ()])
        cause = "Its ultrasound regions do not fit the picture" if stale else "It has no ultrasound regions"
        doubt = f"{cause}, so {'' if pixel_mm else 'it has no scale, and '}the scan was told from the text by its look."
    return Views(
        [picture * (inside if picture.ndim == 2 else inside[..., None]) for picture in pictures], pixel_mm, doubt
    )


def _steps_mm(region: Dataset) -> list[float]:
    if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES:
        return [10 * abs(region.get(step) or 0) for step in ("PhysicalDeltaX", "PhysicalDeltaY")]
    return []


def _one_scale(steps_mm: list[float]) -> float | None:
    return float(np.mean(steps_mm)) if steps_mm and 0 < max(steps_mm) <= 1.02 * min(steps_mm) else None


def _eight_bit(frame: np.ndarray, dataset: Dataset) -> np.ndarray:
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(frame, dataset)[..., :3]
        return np.asarray(colours >> 8 if colours.max() > 255 else colours, np.uint8)
    grey = (frame >> max(dataset.BitsStored - 8, 0)).astype(np.uint8)
    return 255 - grey if dataset.PhotometricInterpretation == "MONOCHROME1" else grey


def _writing(grey: np.ndarray) -> np.ndarray:
    """Bright marks on the black beside the scan, which a region's rectangle takes in too."""
    beside = ~ndimage.maximum_filter(_hull(_patches(grey == 0, 0)), 2 * _stroke(grey) + 1)
    return np.zeros_like(beside) if beside.all() else beside & ndimage.maximum_filter(beside & (grey >= _INK), 7)


def _scan_area(grey: np.ndarray) -> np.ndarray:
    plain = ndimage.maximum_filter(grey, 3) == ndimage.minimum_filter(grey, 3)
    # Banners and grey backgrounds are plain. So is some dark tissue, but the hull takes that back in.
    banners = np.isin(grey, np.flatnonzero(np.bincount(grey[plain], minlength=1) > grey.size / 100))
    # A strip no taller than a few lines of text is a banner or a menu.
    area = _hull(_patches((grey <= _NOISE) | _opened(banners, 3), 1 / 8))
    if not area.any():
        raise InputError("No scan can be told from the text in its picture.", "Crop it, and import it as a PNG file.")
    return area


def _patches(blank: np.ndarray, least_height: float) -> np.ndarray:
    """The large areas that are not blank. Letters are too thin to count."""
    stroke = _stroke(blank)
    patches, count = ndimage.label(_opened(ndimage.uniform_filter(blank.astype(np.float32), stroke) < 0.15, stroke))
    areas, windows = np.bincount(patches.ravel())[1:], ndimage.find_objects(patches)
    tall = [n for n in range(count) if windows[n][0].stop - windows[n][0].start > least_height * len(blank)]
    large = np.isin(patches, [n + 1 for n in tall if areas[n] > areas[tall].max() / 8])
    return np.asarray(ndimage.maximum_filter(large, stroke // 2 | 1))


def _stroke(picture: np.ndarray) -> int:
    return int(max(max(picture.shape) // _STROKES_ACROSS, 3) | 1)


def _opened(area: np.ndarray, width: int) -> np.ndarray:
    return np.asarray(ndimage.maximum_filter(ndimage.minimum_filter(area, width), width))


def _hull(area: np.ndarray) -> np.ndarray:
    hull = Image.new("1", area.shape[::-1])
    if area.any():
        points = np.argwhere(area & ~ndimage.binary_erosion(area))[:, ::-1]
        ImageDraw.Draw(hull).polygon(points[ConvexHull(points).vertices].ravel().tolist(), fill=1)
    return np.array(hull)
