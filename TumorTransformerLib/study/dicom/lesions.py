"""The lesions that were drawn for an exam, in DICOM objects or in files beside them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...files import digest
from ...imaging.geometry import Grid, Volume
from ...imaging.markups import is_markups, read_markups
from ...imaging.masks import ALL_SEGMENTS, MaskFile
from ...imaging.reading import write_nifti
from ..cases import mark_cells, text_key
from ..memo import Memo, stamp
from ..sources import Request, Row
from . import outlines
from .headers import Header
from .placement import Placement
from .stacks import Stack, series_name


@dataclass(frozen=True)
class Drawn:
    """One segment, or several that are to be joined."""

    source: str
    name: str
    key: str
    """Stays the same when the files move."""
    cells: Callable[[Request, str], Row]
    """Writes its mask into this exam's folder, and gives the row's cells for it."""

    @property
    def title(self) -> str:
        return f"{self.name} ({self.source})"


def in_outline(header: Header, wanted: str, stacks: Sequence[Stack], used: Sequence[Stack], memo: Memo) -> list[Drawn]:
    """Empty if the object belongs to another frame of reference than the `used` stacks."""
    path = Path(header["path"])
    contents = outlines.Contents(**memo.get("contents", [path], lambda: asdict(outlines.read_contents(path))))
    shared = {stack.header.get("FrameOfReferenceUID") for stack in used} & set(contents.frames_of_reference)
    if not shared and not any(stack.header["SeriesInstanceUID"] in contents.series for stack in used):
        return []
    near = [
        stack
        for stack in (*used, *stacks)
        if stack.header.get("FrameOfReferenceUID") in shared or stack.header["SeriesInstanceUID"] in contents.series
    ]
    near.sort(key=lambda stack: stack.header["SeriesInstanceUID"] not in contents.series)
    grids = [stack.placement.grid for stack in near if isinstance(stack.placement, Placement)]
    source = f"{header.get('Modality')} {series_name(header)}"
    return on_grids(path, contents, wanted, grids, source, header.get("SOPInstanceUID", ""))


def on_grids(
    path: Path, contents: outlines.Contents, wanted: str, grids: Sequence[Grid], source: str = "", identity: str = ""
) -> list[Drawn]:
    inputs = (stamp(path), [grid.to_json() for grid in grids])
    return [
        Drawn(
            source,
            name,
            digest(identity, numbers),
            partial(_mask_cells, partial(outlines.read_mask, path, numbers, grids), (inputs, numbers)),
        )
        for name, numbers in _chosen(dict(contents.segments), wanted).items()
    ]


def in_file(path: Path, wanted: str, memo: Memo) -> list[Drawn]:
    if is_markups(path):
        with _without_path(path):
            marks = read_markups(path)
        return [
            Drawn(path.name, name, digest(path.name, name), partial(_given_cells, mark_cells(marks[name])))
            for name in marks
            if not wanted or text_key(wanted) == text_key(name) or len(marks) == 1
        ]
    with _without_path(path):
        names = memo.get("segments", [path], lambda: [segment.name for segment in MaskFile.read(path).segments] or [""])
    return [
        Drawn(
            path.name,
            name,
            digest(path.name, name),
            partial(_mask_cells, partial(_segments_of, path, numbers), (stamp(path), numbers)),
        )
        for name, numbers in _chosen(dict(enumerate(names)), wanted).items()
    ]


def _chosen(names: Mapping[int, str], wanted: str) -> dict[str, list[int]]:
    """Each segment on its own; or those that `wanted` names, joined."""
    if text_key(wanted) == ALL_SEGMENTS:
        return {ALL_SEGMENTS: list(names)}
    keys = [text_key(name) for name in names.values()]
    parts = [text_key(part) for part in wanted.split("+")]
    if len(parts) > 1 and text_key(wanted) not in keys:
        return {wanted: [n for n, name in names.items() if text_key(name) in parts]} if set(parts) <= set(keys) else {}
    return {
        name if keys.count(text_key(name)) == 1 else f"{name} {number}": [number]
        for number, name in names.items()
        if not wanted or text_key(name) == text_key(wanted)
    }


def _segments_of(path: Path, numbers: list[int]) -> Volume:
    with _without_path(path):
        mask = MaskFile.read(path)
    voxels = np.zeros(mask.grid.shape, np.uint8)
    for number, segment in enumerate(mask.segments):
        if number in numbers:
            voxels |= segment.layer == segment.value
    return Volume(voxels, mask.grid)


def _given_cells(cells: Row, request: Request, case: str) -> Row:
    return cells | {"mask": ""}


def _mask_cells(read: Callable[[], Volume], inputs: object, request: Request, case: str) -> Row:
    path = request.converted_path(case, "mask", ".nii.gz", inputs)
    if not path.is_file():
        write_nifti(path, read())
    return {"mask": str(path), "segment": ALL_SEGMENTS}


@contextmanager
def _without_path(path: Path) -> Iterator[None]:
    """Folders of a hospital's export are often named for their patients."""
    try:
        yield
    except InputError as error:
        raise InputError(error.problem.replace(str(path), "Its mask file"), error.remedy) from error
