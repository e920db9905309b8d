"""One case, from its files to aligned crops. The only path from files to tensors."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from ..errors import InputError
from ..imaging.appearance import appearance
from ..imaging.crop_geometry import CropSettings
from ..imaging.crops import Crops, Remark, cut_crops
from ..imaging.geometry import Volume, apply, rotation_degrees
from ..imaging.lesions import Lesion
from ..imaging.likeness import perceptual_hash
from ..imaging.masks import MaskFile
from ..imaging.reading import as_scan, read_file
from ..imaging.registration.alignment import Alignment
from .case_alignment import align_case
from .cases import Case
from .marks import lesion_of
from .prepared import Findings
from .store import Study

_NOTABLY_OUTSIDE = 0.1


def prepare_case(
    study: Study, case: Case, rules: Mapping[str, str], settings: CropSettings, inputs: str
) -> tuple[Crops, Findings]:
    """`rules` names the sequences to crop. `inputs` is a hash of the scans and the lesion mark."""
    reference = study.reference_of(case)
    stored = {name: read_file(path).volume for name, path in case.scans.items()}
    scans = {name: as_scan(volume, str(case.scans[name])) for name, volume in stored.items()}
    grids = {name: scan.grid for name, scan in scans.items()}
    lesion, drawn_on = None, reference
    is_picture = settings.layout == "picture"
    if is_picture or not settings.whole_volume:
        lesion, drawn_on = lesion_of(case, MaskFile.read(case.mask) if case.mask else None, grids, reference)
        if lesion is None and not is_picture:
            raise InputError("No lesion is marked, though the model looks at lesions.", "Add a mask, a box or a point.")

    remarks = []
    if (
        lesion is not None
        and (outside := 1 - lesion.share_inside(grids[drawn_on])) > _NOTABLY_OUTSIDE
        and lesion.kind == "mask"
    ):
        remarks.append(Remark(f"{outside:.0%} of the mask lies outside {drawn_on}.", "Check the mask.", "review"))

    paths = {
        name: study.transform_path(case, name)
        for name in scans
        if study.has_geometry and name != reference and name in {*rules, drawn_on}
    }
    alignments, lesion = align_case(scans, reference, lesion, drawn_on, paths, inputs)
    remarks += [_doubt(name, reference, found) for name, found in alignments.items() if found.status == "doubtful"]

    rejected = [name for name, found in alignments.items() if found.status == "rejected"]
    if drawn_on in rejected:
        raise InputError(
            f"Its mask was drawn on {drawn_on}, whose alignment was rejected.",
            f"Correct that alignment, or mark the lesion on {reference}.",
        )
    remarks += [Remark(f"The alignment of {name} was rejected.", "It counts as missing.") for name in rejected]

    aligned = {reference: scans[reference]} | {
        name: Volume(scans[name].voxels, grids[name].moved(np.linalg.inv(alignment.transform)))
        for name, alignment in alignments.items()
        if name not in rejected
    }
    if not study.has_geometry:
        # Bare arrays share no space, so each fills the reference's box.
        aligned = {name: Volume(s.voxels, grids[reference].with_shape(s.grid.shape)) for name, s in scans.items()}
    crops = cut_crops(aligned, reference, lesion, rules, settings)
    findings = Findings(
        crop_grid=crops.grid.to_json(),
        reference_grid=stored[reference].grid.to_json(),
        volume_mm3=None if lesion is None or lesion.kind == "point" or is_picture else lesion.volume_mm3,
        statistics=crops.statistics,
        # Blank scans are alike without being anyone's.
        image_hashes=sorted(s.content_hash() for s in scans.values() if (v := s.sample()).size and np.ptp(v) > 0),
        alignments=[_summary(name, reference, found, crops.grid.centre_mm) for name, found in alignments.items()],
        remarks=[asdict(remark) for remark in remarks + crops.remarks],
        box=_pixel_box(lesion) if is_picture and lesion and lesion.kind != "point" else None,
        perceptual_hashes=sorted(filter(None, (perceptual_hash(scan.voxels) for scan in scans.values()))),
        appearance=appearance(crops.images),
    )
    return crops, findings


def _pixel_box(lesion: Lesion) -> list[float]:
    centre, size = lesion.bounds(np.eye(3))
    return [*(centre - size / 2)[:2].tolist(), *(centre + size / 2)[:2].tolist()]


def _doubt(name: str, reference: str, alignment: Alignment) -> Remark:
    return Remark(
        f"The alignment of {name} to {reference} is doubtful (score {alignment.score:.2f}), "
        "so it was left where the scanner put it.",
        "Look at the pair, then accept, correct or reject it, with `review` or in the Registration panel.",
        "review",
    )


def _summary(name: str, reference: str, alignment: Alignment, centre_mm: np.ndarray) -> dict[str, Any]:
    return {
        "sequence": name,
        "reference": reference,
        "status": alignment.status,
        "score": round(alignment.score, 3),
        "shift_mm": round(float(np.linalg.norm(apply(alignment.transform, centre_mm) - centre_mm)), 2),
        "turn_degrees": round(rotation_degrees(alignment.transform), 2),
    }
