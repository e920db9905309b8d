"""What the panels show of a case: its scans, the network's input, and stored maps. Needs no torch."""

import json
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike, file_name
from ..imaging.crops import normal_tissue
from ..imaging.display import grey_window, sharpest_plane
from ..imaging.geometry import AXIAL, IDENTITY, Grid, Volume
from ..imaging.lesions import Lesion
from ..imaging.masks import MaskFile
from ..imaging.reading import read_grid, read_volume
from ..imaging.registration.alignment import read_automatic
from ..imaging.registration.transform_files import read_transform
from ..progress import Listener, in_parallel, silent
from ..study.cases import Case
from ..study.edits import find_case
from ..study.marks import lesion_of
from ..study.results import MAPS
from ..study.stamps import file_stamp
from ..study.store import COHORT, DESCRIPTION, Study


@dataclass
class CaseView:
    """In the reference's space, except `scans`, which lie where the scanner put them."""

    reference: str
    plane: str
    centre_mm: np.ndarray
    size_mm: np.ndarray
    """Of the lesion along L, P and S, or of the reference if none is marked."""
    scans: dict[str, Volume]
    windows: dict[str, tuple[float, float]] = field(default_factory=dict)
    transforms: dict[str, np.ndarray] = field(default_factory=dict)
    lesion: Volume | None = None
    kind: str = ""
    problem: str = ""
    """Why a mark that the case has cannot be shown."""


def view_case(study: PathLike, case: str) -> CaseView:
    opened = _study(Path(study))
    found = find_case(opened, case)
    reference = opened.reference_of(found)
    scans = dict(zip(found.scans, in_parallel(read_volume, [*found.scans.values()], silent, ""), strict=True))
    grid = scans[reference].grid
    view = CaseView(reference, sharpest_plane(grid), grid.centre_mm, np.ptp(grid.corners_mm, axis=0), scans)
    lesion = None
    try:
        view.transforms = {name: _stored_transform(opened, found, name) for name in scans}
        lesion = _lesion(found, {name: scan.grid for name, scan in scans.items()}, reference, view.transforms)
    except InputError as error:
        view.problem = str(error)
    if lesion is not None:
        view.centre_mm, size_mm = lesion.bounds(AXIAL)
        view.size_mm, view.kind = size_mm[::-1], lesion.kind
        view.lesion = Volume(lesion.mask.voxels.astype(np.uint8), lesion.mask.grid)
    view.windows = {name: grey_window(scan, lesion) for name, scan in scans.items()}
    return view


def preview(study: PathLike, case: str, model: str, recipe: str, listener: Listener = silent) -> dict[str, Any]:
    """The very arrays that this recipe's network is given, and the tissue whose median scales them."""
    from ..learning.recipes import recipe_named
    from .preparing import prepare_for_training

    prepared = prepare_for_training(study, recipe_named(model, recipe), listener, [case])
    own = next(each for each in prepared.cases if each.id == case)
    seen, whole_volume = prepared.settings.seen, prepared.settings.whole_volume
    arrays = zip(prepared.sequences, prepared.arrays(own).astype(np.float32), prepared.present(own), strict=False)
    crops = {name: Volume(array, own.crop_grid).part(seen) for name, array, present in arrays if present}
    return {
        "crops": crops,
        "windows": {name: grey_window(crop) for name, crop in crops.items()},
        "tissue": _tissue(_study(Path(study)), case, whole_volume) if prepared.settings.by_tissue else None,
        "whole_volume": whole_volume,
    }


def read_maps(out: PathLike, case: str, classes: list[str]) -> dict[str, Any]:
    """A case's maps and shares, as `predict --maps` wrote them."""
    folder, name = Path(out) / MAPS, file_name(case)
    return {
        **json.loads((folder / f"{name}.json").read_bytes()),
        "evidence": {c: read_volume(folder / "classes" / file_name(c) / f"{name}.nii.gz") for c in classes},
        "attention": read_volume(folder / "attention" / f"{name}.nii.gz"),
    }


def read_prompt_maps(out: PathLike, case: str, place: list[str]) -> dict[str, Volume]:
    """By kind. `place` is a class and a sequence."""
    folder = Path(out, MAPS, "prompts", *map(file_name, place))
    return {kind.name: read_volume(kind / f"{file_name(case)}.nii.gz") for kind in folder.iterdir()}


def _tissue(study: Study, case_id: str, whole_volume: bool) -> Volume:
    """Of the other scans, the headers will do."""
    case, lesion = find_case(study, case_id), None
    reference = study.reference_of(case)
    if not whole_volume:
        grids = {name: read_grid(path).canonical()[0] for name, path in case.scans.items()}
        lesion = _lesion(case, grids, reference, {name: _stored_transform(study, case, name) for name in grids})
    tissue = normal_tissue(read_volume(case.scans[reference]), lesion)
    return Volume(tissue.voxels.astype(np.uint8), tissue.grid)


def _study(folder: Path) -> Study:
    """Not read again for each case, unless it changed."""
    return _opened(folder, *(file_stamp(folder / name) for name in (DESCRIPTION, COHORT)))


@lru_cache(1)
def _opened(folder: Path, *stamps: object) -> Study:
    return Study.open(folder)


def _stored_transform(study: Study, case: Case, sequence: str) -> np.ndarray:
    path = study.transform_path(case, sequence)
    if not path.is_file():
        return IDENTITY
    return automatic[0].transform if (automatic := read_automatic(path)) else read_transform(path)


def _lesion(case: Case, grids: dict[str, Grid], reference: str, transforms: dict[str, np.ndarray]) -> Lesion | None:
    lesion, drawn_on = lesion_of(case, MaskFile.read(case.mask) if case.mask else None, grids, reference)
    return lesion.moved(np.linalg.inv(transforms[drawn_on])) if lesion else None
