"""Lesions from DICOM segmentations and RT structure sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from ...errors import InputError
from ...imaging.geometry import Grid, Volume
from .headers import frame_attributes
from .pixels import decoded, opened
from .placement import place

MODALITIES = ("SEG", "RTSTRUCT")

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_ON_THE_GRID = 0.05  # voxels


@dataclass(frozen=True)
class Contents:
    segments: list[tuple[int, str]]
    frames_of_reference: list[str]
    series: list[str]
    """Those that it says it was drawn on."""


def read_contents(path: Path) -> Contents:
    with opened(path) as dataset:
        if dataset.Modality == "SEG":
            return Contents(
                [(s.SegmentNumber, s.get("SegmentLabel", "")) for s in dataset.SegmentSequence if s.SegmentNumber],
                [dataset.get("FrameOfReferenceUID", "")],
                [item.SeriesInstanceUID for item in dataset.get("ReferencedSeriesSequence", ())],
            )
        drawn = {int(roi.ReferencedROINumber) for roi in dataset.get("ROIContourSequence", ()) if _contours(roi)}
        regions = [region for region in dataset.StructureSetROISequence if int(region.ROINumber) in drawn]
        return Contents(
            [(int(region.ROINumber), region.get("ROIName", "")) for region in regions],
            [region.ReferencedFrameOfReferenceUID for region in regions],
            [
                series.SeriesInstanceUID
                for frame in dataset.get("ReferencedFrameOfReferenceSequence", ())
                for study in frame.get("RTReferencedStudySequence", ())
                for series in study.get("RTReferencedSeriesSequence", ())
            ],
        )


def read_mask(path: Path, segments: Sequence[int], grids: Sequence[Grid]) -> Volume:
    """The union of these segments, on the first of `grids` whose slices they lie on."""
    with opened(path) as dataset:
        read: Callable[..., Volume] = _segmentation if dataset.Modality == "SEG" else _structure
        return read(dataset, segments, grids)


def _segmentation(dataset: Dataset, segments: Sequence[int], grids: Sequence[Grid]) -> Volume:
    size = {"Rows": dataset.Rows, "Columns": dataset.Columns}
    frames = [frame | size for frame in frame_attributes(dataset)]
    is_label_map = dataset.SegmentationType == "LABELMAP"
    chosen = [
        at for at, frame in enumerate(frames) if is_label_map or int(frame["ReferencedSegmentNumber"]) in segments
    ]
    if not chosen:
        raise InputError("The segment is empty.", "Draw the lesion, or mark it with a box or a point.")
    measures = [*dataset.SharedFunctionalGroupsSequence, *dataset.PerFrameFunctionalGroupsSequence[:1]]
    step = next((m.get("SpacingBetweenSlices") for g in measures for m in g.get("PixelMeasuresSequence", ())), None)
    half = (dataset.get("MaximumFractionalValue") or 1) / 2
    # Empty slices are left out of the file, so each slice is put where its own position says.
    planes = [
        (place([frames[at]]).grid, np.argwhere((np.isin(values, segments) if is_label_map else values > half)[None]))
        for at, values in zip(chosen, decoded(dataset, chosen), strict=True)
    ]
    points = np.concatenate([index @ grid.to_lps[:3, :3].T + grid.to_lps[:3, 3] for grid, index in planes])
    pixel_mm = planes[0][0].spacing_mm[1:]
    grid = next((grid for grid in grids if _fits(grid, points, pixel_mm, step)), None)
    grid = grid or place([frames[at] for at in chosen], abs(float(step)) if step else None).grid
    voxels = np.zeros(grid.shape, np.uint8)
    voxels[tuple(np.rint(grid.index_of(points)).astype(int).T)] = 1
    return Volume(voxels, grid)


def _fits(grid: Grid, points: np.ndarray, pixel_mm: np.ndarray, step_mm: float | None) -> bool:
    index = grid.index_of(points)
    own = [abs(float(step_mm)) if step_mm else grid.spacing_mm[0], *pixel_mm]
    return bool(
        np.allclose(sorted(own), sorted(grid.spacing_mm), rtol=0.01)
        and (np.abs(index - np.rint(index)) < _ON_THE_GRID).all()
        and grid.contains(points).all()
    )


def _contours(roi: Dataset) -> list[Dataset]:
    return [contour for contour in roi.get("ContourSequence", ()) if contour.ContourGeometricType in _CLOSED]


def _structure(dataset: Dataset, segments: Sequence[int], grids: Sequence[Grid]) -> Volume:
    from matplotlib.path import Path as Polygon  # slow to import, and needed nowhere else

    regions = [
        [np.reshape(np.array(contour.ContourData, float), (-1, 3)) for contour in _contours(roi)]
        for roi in dataset.ROIContourSequence
        if int(roi.ReferencedROINumber) in segments
    ]
    contours = [contour for region in regions for contour in region]
    grid = next((grid for grid in grids if all(_on_a_slice(grid, contour) for contour in contours)), None)
    if grid is None:
        raise InputError(
            "Its contours do not lie on the slices of any series here.",
            "Export the series that they were drawn on too.",
        )
    union = np.zeros(grid.shape, bool)
    for region in regions:
        voxels = np.zeros(grid.shape, bool)
        for contour in region:
            index = grid.index_of(contour)
            low = np.maximum(np.floor(index.min(axis=0)), 0).astype(int)[1:]
            high = np.minimum(np.ceil(index.max(axis=0)) + 1, grid.shape).astype(int)[1:]
            centres = np.argwhere(np.ones(np.maximum(high - low, 0), bool)) + low
            rows, columns = centres[Polygon(index[:, 1:]).contains_points(centres)].T
            # A contour within another is a hole.
            voxels[round(index[0, 0]), rows, columns] ^= True
        union |= voxels
    return Volume(union.view(np.uint8), grid)


def _on_a_slice(grid: Grid, contour: np.ndarray) -> bool:
    k = grid.index_of(contour)[:, 0]
    return bool(np.abs(k - round(k[0])).max() < 0.25 and 0 <= round(k[0]) < grid.shape[0])
