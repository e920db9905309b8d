"""A crop's size for a method that adapts to the cohort."""

from contextlib import suppress

import numpy as np

from ..errors import InputError
from ..imaging.geometry import Grid
from .store import Study

_ASKED = 9


def fitted_shape(study: Study, whole_volume: bool, voxels: int, multiple: int) -> tuple[int, int, int]:
    """About this many voxels, as near to cubes as the scans allow, and never finer than the scans."""
    grids = _some_grids(study)
    native, size_mm = (np.median([getattr(grid, name) for grid in grids], axis=0) for name in ("shape", "size_mm"))
    solid = native > 1
    if not whole_volume:
        native, size_mm = np.where(solid, voxels, 1), np.ones(3)
    # The finest step that fits: thick slices stay as they are until the pixels have grown as large.
    steps = np.geomspace(size_mm.max() / native.max(), size_mm.max(), 2000)[:, None]
    shapes = np.where(solid, multiple * np.maximum(1, np.rint(np.minimum(size_mm / steps, native) / multiple)), 1)
    k, j, i = shapes[np.argmax(shapes.prod(axis=1) <= voxels)].astype(int).tolist()
    return k, j, i


def is_flat(study: Study) -> bool:
    return all(grid.shape[0] == 1 for grid in _some_grids(study))


def _some_grids(study: Study) -> list[Grid]:
    from ..imaging.reading import read_grid  # needs SimpleITK

    grids: list[Grid] = []
    for case in sorted(study.cases, key=lambda case: case.id):
        with suppress(InputError):
            grids.append(read_grid(case.scans[study.reference_of(case)]).canonical()[0])
        if len(grids) == _ASKED:
            break
    if not grids:
        raise InputError("None of the study's scans can be read.", "Put them back, or train on the prepared folder.")
    return grids
