"""A case's images, copied into a reader pack without headers, names or outlines."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import file_name
from ..imaging.display import sharpest_plane
from ..imaging.geometry import Volume, affine
from ..imaging.reading import PICTURE_ENDINGS, read_file, read_volume
from ..learning.answers import BOX
from ..reading.images import write_image
from ..reading.pack import Pack, Suggestion, View
from ..reading.rounds import Item
from ..study.cases import Case
from ..study.dicom.ultrasound import _scan_area as scan_area
from ..study.results import MAPS, Result
from ..study.store import Study
from .viewing import view_case


@dataclass(frozen=True)
class Packer:
    study: Study
    pack: Pack
    with_markers: bool
    blanks_text: bool
    results: Mapping[str, Result] | None = None

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.id: case for case in self.study.cases}

    def pack_item(self, code: str, item: Item) -> tuple[Item, list[View]]:
        if self.results is not None and not all(case in self.results for case in item.cases):
            raise InputError("The model gave no suggestion for it.", "predictions/problems.csv says why.")
        views: list[View] = []
        references = {}
        for number, case_id in enumerate(item.cases, 1):
            references[case_id] = len(views)
            prefix = f"View {number}: " * (len(item.cases) > 1)
            own, content = self._pack_case(code, len(views), self.cases[case_id])
            views += [replace(view, title=prefix + view.title) for view in own]
            if number == 1:
                item = replace(item, scan_hash=content, mm_per_unit=self._mm_per_unit(case_id))
        if self.results is not None:
            self._pack_suggestion(code, {index: self.results[case] for case, index in references.items()}, views)
        return item, views

    def _pack_case(self, code: str, first_index: int, case: Case) -> tuple[list[View], str]:
        """The reference comes first. The others are placed by their transforms, and not resampled."""
        seen = view_case(self.study.folder, case.id)
        if seen.problem and self.with_markers:
            raise InputError(seen.problem, "Readers could not be shown which lesion is meant.")
        to_mm = _scaling(self._mm_per_unit(case.id))
        marker = (to_mm[:3, :3] @ seen.centre_mm).tolist() if self.with_markers else None
        views = []
        for index, name in enumerate(sorted(seen.scans, key=lambda name: name != seen.reference), first_index):
            scan = _in_colour(seen.scans[name], case.scans[name])
            if self.blanks_text and case.scans[name].suffix.lower() in PICTURE_ENDINGS:
                scan = _without_text(scan)
            placed = to_mm @ np.linalg.inv(seen.transforms[name]) if name in seen.transforms else to_mm
            write_image(self.pack.image_path(code, index), Volume(scan.voxels, scan.grid.moved(placed)))
            shares_space = self.study.has_geometry or name == seen.reference
            window = [0.0, 255.0] if scan.voxels.dtype == np.uint8 and len(scan.voxels) == 1 else seen.windows[name]
            plane = sharpest_plane(seen.scans[name].grid)
            views.append(View(name, plane, list(window), marker if shares_space else None))
        return views, seen.scans[seen.reference].content_hash()

    def _pack_suggestion(self, code: str, results: Mapping[int, Result], views: Sequence[View]) -> None:
        """`results` is by the index of each case's reference image."""
        scale, boxes, maps = self.pack.scale, {}, []
        for index, result in results.items():
            case = result.cells["case"]
            to_mm = _scaling(self._mm_per_unit(case))
            if all(result.cells.get(column) for column in BOX):
                x_min, y_min, x_max, y_max = (float(result.cells[column]) * to_mm[0, 0] for column in BOX)
                boxes[views[index].title] = [x_min, y_min, -0.5, x_max, y_max, 0.5]
            if (path := result.folder / MAPS / f"{file_name(case)}.nii.gz").is_file():
                evidence = read_volume(path)
                write_image(self.pack.map_path(code, index), Volume(evidence.voxels, evidence.grid.moved(to_mm)))
                maps.append(views[index].title)
        each = [result.probabilities for result in results.values()]
        mean = {scale.spelling_of(name): float(np.mean([one[name] for one in each])) for name in each[0]}
        called = {scale.spelling_of(result.predicted) for result in results.values()}
        category = called.pop() if len(called) == 1 else max(mean, key=mean.__getitem__)
        self.pack.save_suggestion(code, Suggestion(category, mean, boxes, maps))

    def _mm_per_unit(self, case_id: str) -> float:
        return self.cases[case_id].pixel_mm or 1.0


def _scaling(mm_per_unit: float) -> np.ndarray:
    return affine(np.diag([mm_per_unit, mm_per_unit, 1]), 0)


def _without_text(picture: Volume) -> Volume:
    """A screenshot may carry the patient's name, or the diagnosis, beside the scan."""
    pixels = picture.voxels[0].copy()
    if len(picture.voxels) > 1 or pixels.dtype != np.uint8:
        return picture
    with suppress(InputError):  # nothing in it looks like a scan, so nothing can be told to lie beside one
        pixels[~scan_area(np.atleast_3d(pixels).max(axis=-1))] = 0
    return Volume(pixels[None], picture.grid)


def _in_colour(scan: Volume, path: Path) -> Volume:
    """Models see grey, but a reader needs the Doppler colours."""
    if len(scan.voxels) > 1:
        return scan
    stored = read_file(path).volume
    if stored.voxels.ndim < 4 or stored.voxels.dtype != np.uint8:
        return scan
    colours = stored.voxels[..., : 3 if stored.voxels.shape[-1] > 2 else 1]
    return Volume(colours if np.ptp(colours, axis=-1).any() else colours[..., 0], stored.grid)
