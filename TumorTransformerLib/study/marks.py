"""A case's lesion, from whichever mark it has, checked against its scan."""

from ..errors import InputError
from ..imaging.geometry import Grid
from ..imaging.lesions import Lesion
from ..imaging.masks import MaskFile
from .cases import BOX_COLUMNS, POINT_COLUMNS, Case
from .dicom.decisions import leave_out
from .origins import Origin

_MOST_BOX_TO_SCAN = 4


def lesion_of(case: Case, mask: MaskFile | None, grids: dict[str, Grid], reference: str) -> tuple[Lesion | None, str]:
    """The lesion and the sequence in whose space it lies. A mask wins over a box, and a box over a point.

    That space is the reference's, unless the mask has exactly another sequence's grid.
    """
    if mask is not None:
        drawn_on = next((name for name in (reference, *grids) if mask.grid.matches(grids[name])), reference)
        lesion, what = mask.lesion(case.segment), f"The mask {case.mask}"
        remedy = "Check that it belongs to this scan, and that its header was kept."
    elif case.is_marked:
        drawn_on, lesion = reference, _from_coordinates(case, grids[reference])
        what = f"The {lesion.kind} ({', '.join(f'{value:g}' for value in (case.box_mm or case.point_mm).values())})"
        remedy = "Give it in LPS millimetres, not voxels. Slicer shows RAS: negate its first two numbers."
    else:
        return None, reference
    if not lesion.share_inside(grids[drawn_on]):
        raise InputError(f"{what} lies wholly outside {case.scans[drawn_on]}.", remedy)
    for sequence, path in case.scans.items():
        _refuse_gap(lesion, sequence, Origin.of(path))
    return lesion, drawn_on


def _refuse_gap(lesion: Lesion, sequence: str, origin: Origin | None) -> None:
    for normal, low, high in origin.gaps if origin else ():
        # By extent, since a mask that was drawn on the incomplete series has the same gap.
        heights = lesion.points_mm @ normal
        if heights.min() < high and heights.max() > low:
            raise InputError(
                f"A slice of {sequence} is missing where the lesion is.",
                f"Export the whole series. {leave_out(sequence)}",
            )


def _from_coordinates(case: Case, grid: Grid) -> Lesion:
    marked, columns = (case.box_mm, BOX_COLUMNS) if case.box_mm else (case.point_mm, POINT_COLUMNS)
    if len(marked) < len(columns) and min(grid.shape) > 1:
        raise InputError("The lesion's position has no z, but the scan is a volume.", "Give it in LPS millimetres.")
    numbers = [marked.get(column, float(grid.centre_mm[2])) for column in columns]
    if not case.box_mm:
        return Lesion.from_point(numbers)
    if max(abs(high - low) for low, high in zip(numbers, numbers[3:], strict=False)) > (
        _MOST_BOX_TO_SCAN * grid.size_mm.max()
    ):
        raise InputError("The lesion's box is far larger than the scan.", "Give it in LPS millimetres.")
    return Lesion.from_box(numbers[:3], numbers[3:])
