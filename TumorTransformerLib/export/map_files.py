"""A case's maps as NIfTI volumes in patient space, with its shares."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..files import file_name, write_json
from ..imaging.geometry import Grid, Volume, apply
from ..imaging.reading import write_nifti
from ..imaging.resampling import resample
from ..learning.maps import Maps
from ..study.prepared import PreparedCase


def write_maps(
    folder: Path,
    case: PreparedCase,
    maps: Maps,
    classes: Sequence[str],
    sequences: Sequence[str],
    predicted: int,
) -> None:
    """The main map has the reference scan's own grid. The others have the crop's, which is far smaller."""
    name, grid = file_name(case.id), case.crop_grid
    evidence = maps.evidence[predicted]
    reference = Grid.from_json(case.findings.reference_grid)
    window = reference.window_over(grid)
    voxels = np.zeros(reference.shape, np.float32)
    voxels[window] = resample(Volume(evidence, grid), reference.part(window), outside=0)
    write_nifti(folder / f"{name}.nii.gz", Volume(voxels, reference))
    write_nifti(folder / "attention" / f"{name}.nii.gz", Volume(maps.attention, grid))
    for class_name, class_evidence in zip(classes, maps.evidence, strict=True):
        write_nifti(folder / "classes" / file_name(class_name) / f"{name}.nii.gz", Volume(class_evidence, grid))

    for folders, other in maps.others.items():
        write_nifti(folder.joinpath(*map(file_name, folders), f"{name}.nii.gz"), Volume(other, grid))

    middle = (np.array(grid.shape[1:]) - 1) / 2
    shares = {
        "case": case.id,
        "class": classes[predicted],
        "peak_lps_mm": Volume(evidence, grid).peak_mm.round(2).tolist(),
        "sequences": {
            s: round(share, 4) for s, share in zip(sequences, maps.sequence_shares[predicted].tolist(), strict=True)
        },
        "others": list(maps.others),
        "slices": [
            {
                "centre_lps_mm": apply(grid.to_lps, [index, *middle]).round(2).tolist(),
                "share": round(share, 4),
            }
            for index, share in enumerate(maps.slice_shares[predicted].tolist())
        ],
    }
    write_json(folder / f"{name}.json", shares)
