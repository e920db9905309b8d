"""The segments in a mask file: label maps, colour pictures and Slicer segmentations."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError, listing
from .geometry import Volume
from .lesions import Lesion
from .reading import ImageFile, read_file

ALL_SEGMENTS = "all"
MOST_SEGMENTS = 64


@dataclass(frozen=True)
class Segment:
    name: str
    layer: np.ndarray
    value: int


class MaskFile:
    def __init__(self, content: ImageFile, name: str) -> None:
        self.name = name
        self.grid = content.volume.grid
        is_segmentation = "Segment0_Name" in content.metadata
        self.segments = _slicer_segments(content) if is_segmentation else _labels(content.volume.voxels, name)

    @classmethod
    def read(cls, path: Path) -> "MaskFile":
        return cls(read_file(path), str(path))

    def lesion(self, choice: str = "") -> Lesion:
        """`choice` is a segment's name or label value, several joined by `+`, or `all`."""
        mask = np.zeros(self.grid.shape, bool)
        for segment in self._chosen(choice):
            mask |= segment.layer == segment.value
        if not mask.any():
            what = f"Segment {choice} of {self.name}" if choice and self.segments else f"The mask {self.name}"
            raise InputError(f"{what} is empty.", "Draw the lesion, or mark it with a box or a point.")
        return Lesion.from_mask(Volume(mask, self.grid))

    def _chosen(self, choice: str) -> list[Segment]:
        names = listing(segment.name for segment in self.segments)
        if not choice and len(self.segments) > 1:
            raise InputError(
                f"{self.name} holds several segments ({names}), and the case could be any of them.",
                f"Name one in a `segment` column, with a row per lesion, or write `{ALL_SEGMENTS}` to join them.",
            )
        if not self.segments or not choice or choice.casefold() == ALL_SEGMENTS:
            return self.segments
        chosen = []
        for wanted in [choice] if self._named(choice) else choice.split("+"):
            found = self._named(wanted)
            if len(found) != 1:
                raise InputError(
                    f"{self.name} has {len(found) or 'no'} segments called {wanted.strip()}; it holds {names}.",
                    "Correct the `segment` column, or give each segment a name of its own.",
                )
            chosen += found
        return chosen

    def _named(self, name: str) -> list[Segment]:
        wanted = re.sub(r"^(\d+)[.,]0+$", r"\1", name.strip()).casefold()
        return [segment for segment in self.segments if segment.name.strip().casefold() == wanted]


def _slicer_segments(content: ImageFile) -> list[Segment]:
    voxels, metadata = content.volume.voxels, content.metadata
    layers = voxels if voxels.ndim == 4 else voxels[..., None]
    numbers = sorted(int(match[1]) for key in metadata if (match := re.fullmatch(r"Segment(\d+)_Name", key)))
    # Before Slicer 4.11 every segment had a layer to itself, and the value 1.
    return [
        Segment(
            metadata[f"Segment{number}_Name"],
            layers[..., int(metadata.get(f"Segment{number}_Layer", number))],
            int(metadata.get(f"Segment{number}_LabelValue", 1)),
        )
        for number in numbers
    ]


def _labels(voxels: np.ndarray, name: str) -> list[Segment]:
    if name.lower().endswith((".jpg", ".jpeg")):
        # JPEG leaves faint ripples around every edge.
        brightest = voxels.max(axis=-1) if voxels.ndim == 4 else voxels
        voxels = brightest > brightest.max() / 2
    if voxels.ndim == 4:
        voxels = _painted(voxels)
    if voxels.dtype.kind == "f":
        voxels = np.nan_to_num(voxels, posinf=0, neginf=0)
        whole = np.rint(voxels)
        # Fractions come from probabilities or a smooth resampling, and mean one lesion.
        voxels = whole if np.abs(voxels - whole).max() < 1e-3 else voxels > voxels.max() / 2
    values = np.unique(voxels[voxels != 0])
    if len(values) > MOST_SEGMENTS:
        raise InputError(
            f"{name} holds {len(values)} different values, so it looks like a scan and not a mask.",
            "Give the mask file, saved without lossy compression or smoothing.",
        )
    return [Segment(str(int(value)), voxels, int(value)) for value in values]


def _painted(colours: np.ndarray) -> np.ndarray:
    """The foreground of a picture: what is neither transparent nor, beside a colour, black."""
    has_alpha = colours.shape[-1] in (2, 4)
    coloured: np.ndarray = np.logical_or.reduce([colours[..., at] != 0 for at in range(colours.shape[-1] - has_alpha)])
    if not has_alpha:
        return coloured
    visible = colours[..., -1] > 0
    drawn_in_black = not visible.all() and not (coloured & visible).any()
    return visible if drawn_in_black else coloured & visible
