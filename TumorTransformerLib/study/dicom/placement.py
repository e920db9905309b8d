"""Where slices lie in the patient, and the regular grid that holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...errors import InputError
from ...imaging.geometry import Grid, affine
from ...imaging.reading import check_size
from .headers import Header, number, numbers

SAME_PLACE_MM = 0.05

_ROUNDING = 0.1  # of a slice step
_GAP = 1.5


@dataclass(frozen=True)
class Placement:
    grid: Grid
    slots: np.ndarray
    """Each slice's k index. They are whole numbers, unless the slices are unevenly spaced."""
    missing: list[int]
    """The k indices at which a slice should have been."""

    @property
    def is_even(self) -> bool:
        return self.slots.dtype.kind == "i"


def has_place(frame: Header) -> bool:
    counts = {"ImagePositionPatient": 3, "ImageOrientationPatient": 6, "PixelSpacing": 2, "Rows": 1, "Columns": 1}
    return all(len(numbers(frame, keyword)) == count for keyword, count in counts.items())


def pixel_steps(frame: Header) -> np.ndarray:
    """Columns: the unit normal, the step to the next row, and the step to the next column."""
    along_row, down_column = np.reshape(numbers(frame, "ImageOrientationPatient"), (2, 3))
    between_rows, between_columns = numbers(frame, "PixelSpacing")
    normal = np.cross(along_row, down_column)
    if not (np.linalg.norm(normal) > 0.5 and between_rows > 0 and between_columns > 0):
        raise InputError("Its header gives no usable pixel size or direction.", "Export it again.")
    return np.column_stack([normal / np.linalg.norm(normal), down_column * between_rows, along_row * between_columns])


def positions(frames: Sequence[Header]) -> np.ndarray:
    return np.array([numbers(frame, "ImagePositionPatient") for frame in frames])


def levels(frames: Sequence[Header]) -> np.ndarray:
    """Numbers the distinct slice positions along the normal, and gives each frame's."""
    heights = positions(frames) @ pixel_steps(frames[0])[:, 0]
    order = np.argsort(heights)
    result = np.zeros(len(frames), int)
    result[order[1:]] = np.cumsum(np.diff(heights[order]) > SAME_PLACE_MM)
    return result


def place(frames: Sequence[Header], step_mm: float | None = None) -> Placement:
    """`frames` share one orientation and size. `step_mm` is the slice spacing, where they may skip slices."""
    steps, points = pixel_steps(frames[0]), positions(frames)
    heights = points @ steps[:, 0]
    first, last = points[heights.argmin()], points[heights.argmax()]
    heights -= heights.min()
    distinct = heights[np.unique(levels(frames), return_index=True)[1]]
    gaps, thickness = np.diff(distinct), number(frames[0], "SliceThickness") or 0
    usual = step_mm or (float(np.quantile(gaps, 0.5, method="lower")) if gaps.size else thickness or 1)
    count = max(int(np.rint(gaps / usual).sum()), 1)
    slots = heights / (heights.max() / count) if gaps.size else heights * 0
    if np.abs(slots - np.rint(slots)).max() < _ROUNDING:
        slots = np.rint(slots).astype(int)
    else:
        count = int(np.ceil(heights.max() / max(gaps.min(), usual / 4)))
        slots = heights / heights.max() * count
    shape = (count + 1 if gaps.size else 1, int(frames[0]["Rows"]), int(frames[0]["Columns"]))
    check_size(shape[::-1], "It")
    # A tilted gantry shifts each slice sideways, which the grid keeps as shear.
    steps[:, 0] = (last - first) / count if gaps.size else steps[:, 0] * usual
    if np.abs(first + np.outer(slots, steps[:, 0]) - points).max() > max(
        usual / 4, *numbers(frames[0], "PixelSpacing")
    ):
        raise InputError("Its slices do not lie along one line.", "Export each slab as a series of its own.")
    filled = np.unique(slots)
    missing = [
        k
        for low, high in pairwise(filled)
        if (high - low) * heights.max() / count > _GAP * max(usual, thickness if thickness > 1.9 * usual else 0)
        for k in range(int(np.floor(low)) + 1, int(np.ceil(high)))
    ]
    return Placement(Grid(shape, affine(steps, first)), slots, missing)
