"""DICOM named by a cell of a cohort table: a series' folder, an ultrasound file, or a segmentation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import InputError, Problem, listing
from ...imaging.geometry import Grid
from ..cases import Case
from ..memo import stamp
from ..sources import SINGLE_SEQUENCE, Request, choose_parts
from . import lesions, outlines
from .conversion import convert_stack, convert_views, frames_of_picture
from .headers import Header, read_header
from .index import files_of
from .stacks import series_name, split_series


def headers_of(path: Path) -> list[Header]:
    headers = []
    for file in sorted(files_of(path)):
        try:
            header = read_header(file)
        except Exception as error:  # a damaged file can make pydicom raise anything
            raise InputError(f"{file} cannot be read as DICOM.", "It may be cut short: export it again.") from error
        if header and "SOPClassUID" in header:
            headers.append(header | {"path": file, "stamp": str(stamp(Path(file)))})
    if len(series := {header.get("SeriesInstanceUID"): series_name(header) for header in headers}) != 1:
        found = f"several series ({listing(series.values())})" if series else "no image that can be read"
        raise InputError(f"{path} holds {found}.", "Give one scan's file or folder, or import the DICOM tree itself.")
    return headers


def volumes(
    request: Request, case: Case, sequence: str, headers: list[Header], choice: str
) -> tuple[dict[str, Path], list[Problem]]:
    series = split_series(headers)
    if not series.stacks:
        raise InputError(f"Its {sequence} is {series.skipped[0]}.", "Give the folder of a whole series.")
    names = ["_".join(f"{what}{value}" for what, value in stack.parts.items()) for stack, _ in series.stacks]
    paths, problems = (
        {},
        [Problem(case.id, f"Skipped: {text}.", "Nothing needs doing.", "note") for text in series.skipped],
    )
    for name, at in choose_parts(sequence, names, choice, f"Its {sequence}").items():
        stack, frames = series.stacks[at]
        paths[name], notes = convert_stack(request, case.id, name, stack, frames.copy)
        problems += notes
    return paths, problems


def views(request: Request, case: Case, sequence: str, headers: list[Header]) -> tuple[list[Case], list[Problem]]:
    if len(headers) > 1 or len(case.scans) > 1:
        raise InputError("It names several ultrasound files.", "Give each a row, with the same `lesion`.")
    frames = frames_of_picture(headers[0], case.others)
    if len(frames) > 1:
        others = case.others | {"lesion": case.others.get("lesion") or case.id}
        case = replace(case, patient=case.patient or case.id, others=others)
    names = {frame: f"{case.id}_{frame + 1}" if len(frames) > 1 else case.id for frame in frames}
    rows, problems = convert_views(request, headers[0], names)
    scale = {} if case.pixel_mm else {"pixel_mm": rows[0].get("pixel_mm", "")}
    return [
        replace(case, id=row["case"], scans={sequence: Path(row[SINGLE_SEQUENCE])}, others=case.others | scale)
        for row in rows
    ], problems


def masks(request: Request, case: Case, grids: Sequence[Grid]) -> dict[str, Path]:
    assert case.mask is not None
    header = headers_of(case.mask)[0]
    if header.get("Modality") not in outlines.MODALITIES:
        return {"": case.mask}
    path = Path(header["path"])
    drawn = lesions.on_grids(path, outlines.read_contents(path), case.segment, grids)
    return {lesion.name: Path(lesion.cells(request, case.id)["mask"]) for lesion in drawn}
