"""DICOM becomes files in the study. Each is written once, and again only when its sources change."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError, Problem
from ...imaging.geometry import apply
from ...imaging.reading import write_nifti, write_picture
from ..origins import Origin
from ..sources import SINGLE_SEQUENCE, Request, Row
from .headers import Header, number
from .pixels import opened, read_stack
from .placement import Placement
from .stacks import Stack, description, series_name
from .ultrasound import frames_to_use, read_views


def convert_stack(
    request: Request, case: str, sequence: str, stack: Stack, frames: Callable[[], Sequence[Header]]
) -> tuple[Path, list[Problem]]:
    path, placement = request.converted_path(case, sequence, ".nii.gz", stack.key), stack.placement
    try:
        if isinstance(placement, InputError):
            raise placement
        if not (path.is_file() and Origin.of(path)):
            slices = frames()
            write_nifti(path, read_stack(slices, placement))
            files = [(frame["path"], frame["frame"]) for frame in slices]
            Origin(f"{stack.name} ({description(stack.header)})", files, _gaps(placement)).save(path)
    except InputError as error:
        raise InputError(f"{sequence} ({stack.name}): {error.problem}", error.remedy) from error
    notes = []
    if count := len(placement.missing):
        lacks = f"{sequence} ({stack.name}) lacks {count} of its {placement.grid.shape[0]} slices."
        notes.append(Problem(case, lacks, "The others keep their positions, and the gap is interpolated.", "review"))
    if not placement.is_even:
        uneven = f"The slices of {sequence} ({stack.name}) are unevenly spaced."
        notes.append(Problem(case, uneven, "They were resampled, with anatomy in place.", "note"))
    return path, notes


def frames_of_picture(header: Header, row: Row) -> list[int]:
    """The one that the row's `frame` column names, counting from 1, or else a spread of them."""
    count = int(number(header, "NumberOfFrames") or 1)
    wanted = next((cell for column, cell in row.items() if column.casefold() == "frame"), "")
    if wanted and not (wanted.isdecimal() and 1 <= int(wanted) <= count):
        raise InputError(f"Its frame is '{wanted}', but its file has {count}.", "Count the frames from 1.")
    return [int(wanted) - 1] if wanted else frames_to_use(count)


def convert_views(request: Request, header: Header, cases: dict[int, str]) -> tuple[list[Row], list[Problem]]:
    """The cells of a case for each of these frames of an ultrasound file."""
    paths = {
        frame: request.converted_path(case, SINGLE_SEQUENCE, ".png", header["path"], header["stamp"], frame)
        for frame, case in cases.items()
    }
    origins = [Origin.of(path) if path.is_file() else None for path in paths.values()]
    if not (origin := origins[0] if all(origins) else None):
        with opened(Path(header["path"])) as dataset:
            views = read_views(dataset, list(paths))
        title = f"{series_name(header)}, image {header.get('InstanceNumber', '')}"
        for (frame, path), picture in zip(paths.items(), views.pictures, strict=True):
            write_picture(path, picture)
            (origin := Origin(title, [(header["path"], frame)], [], views.pixel_mm, views.doubt)).save(path)
    assert origin is not None
    scale = {"pixel_mm": f"{origin.pixel_mm:.6g}"} if origin.pixel_mm else {}
    rows = [{"case": cases[frame], SINGLE_SEQUENCE: str(path), **scale} for frame, path in paths.items()]
    remedy = "Check in the overview that no text is left."
    return rows, [Problem(rows[0]["case"], origin.doubt, remedy, "review")] if origin.doubt else []


def _gaps(placement: Placement) -> list[tuple[list[float], float, float]]:
    to_lps = placement.grid.to_lps
    normal = np.cross(to_lps[:3, 2], to_lps[:3, 1])
    normal /= np.linalg.norm(normal)
    heights = [apply(to_lps, [(k - 0.5, 0, 0), (k + 0.5, 0, 0)]) @ normal for k in placement.missing]
    return [(normal.tolist(), float(pair.min()), float(pair.max())) for pair in heights]
