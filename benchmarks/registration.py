"""Planted misalignments in real MRI: our registration beside elastix's default rigid map.

    python -m benchmarks.registration VOLUMES [--trials 5] [--seed 200]

Both get the same images in memory. The error is the mean distance, over the lesion's voxels, from
where the planted motion put them. Patients move between sequences, so a header is no truth: each
method is held against its own answer for the untouched pair, except where the truth is known.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import itk
import numpy as np
import SimpleITK as sitk

from TumorTransformerLib import register
from TumorTransformerLib.imaging.geometry import IDENTITY, Volume, apply
from TumorTransformerLib.imaging.itk import to_image, to_matrix
from TumorTransformerLib.imaging.lesions import Lesion
from TumorTransformerLib.imaging.masks import MaskFile
from TumorTransformerLib.imaging.reading import read_file
from TumorTransformerLib.imaging.resampling import resample

from .data import VOLUMES
from .planted import plant
from .results import Race, Result, table

# The last two pairs come from one acquisition each, so they are aligned by construction.
PAIRS = (
    ("ReMIND-022", "T1c", "T2"),
    *(("ProstateX-0000", "T2", name) for name in ("ADC", "DWI_b800", "DWI_calc", "T2_cor")),
    *(("ProstateX-0218", "T2", name) for name in ("ADC", "DWI_b800", "DCE_008s", "DCE_059s", "DCE_299s")),
    *((case, "ADC", "DWI_b800") for case in ("ProstateX-0000", "ProstateX-0218")),
)


def ours(fixed: Volume, moving: Volume, lesion: Lesion) -> tuple[np.ndarray | None, float]:
    mask = Volume((resample(lesion.mask, fixed.grid, outside=0) > 0.5).astype(np.uint8), fixed.grid)
    images = [to_image(volume) for volume in (fixed, moving, mask)]
    start = time.perf_counter()
    result = register(*images)
    seconds = time.perf_counter() - start
    return None if result.doubtful else to_matrix(result.transform), seconds


def elastix(fixed: Volume, moving: Volume, lesion: Lesion) -> tuple[np.ndarray | None, float]:
    parameters = itk.ParameterObject.New()
    parameters.AddParameterMap(parameters.GetDefaultParameterMap("rigid"))
    images = [_itk_image(volume) for volume in (fixed, moving)]
    start = time.perf_counter()
    try:
        _, result = itk.elastix_registration_method(*images, parameter_object=parameters, log_to_console=False)
    except RuntimeError:
        return None, time.perf_counter() - start
    seconds = time.perf_counter() - start
    found = result.GetParameterMap(0)
    numbers, centre = ([float(x) for x in found[name]] for name in ("TransformParameters", "CenterOfRotationPoint"))
    return to_matrix(sitk.Euler3DTransform(centre, *numbers[:3], numbers[3:])), seconds


METHODS = {"ours": ours, "elastix": elastix}


def _itk_image(volume: Volume) -> object:
    source = to_image(volume)
    image = itk.image_from_array(np.ascontiguousarray(volume.voxels, np.float32))
    image.SetOrigin(source.GetOrigin())
    image.SetSpacing(source.GetSpacing())
    image.SetDirection(itk.matrix_from_array(np.reshape(source.GetDirection(), (3, 3))))
    return image


def _error_mm(found: np.ndarray | None, truth: np.ndarray, lesion: Lesion) -> float:
    if found is None:
        return np.nan
    return float(np.linalg.norm(apply(found, lesion.points_mm) - apply(truth, lesion.points_mm), axis=1).mean())


def _summary(errors: list[float]) -> str:
    done = [error for error in errors if not np.isnan(error)]
    failed = f", {len(errors) - len(done)} failed" * (len(done) < len(errors))
    return f"{np.median(done):.1f} / {max(done):.1f}{failed}" if done else "all failed"


def compare(volumes: Path, trials: int, seed: int) -> tuple[list[list[str]], dict[tuple[str, str], float]]:
    """A row of errors for each pair, and the total seconds by method and organ."""
    random, rows, seconds = np.random.default_rng(seed), [], defaultdict(float)
    for case, fixed_name, moving_name in PAIRS:
        folder = volumes / case
        fixed, moving = (read_file(folder / f"{name}.nii.gz").volume for name in (fixed_name, moving_name))
        if (folder / "mask.nii.gz").is_file():
            lesion = MaskFile.read(folder / "mask.nii.gz").lesion()
        else:  # no lesion is marked, so the middle of the gland stands in
            lesion = Lesion.from_point(read_file(folder / "T2.nii.gz").volume.grid.centre_mm)
        untouched = {name: method(fixed, moving, lesion)[0] for name, method in METHODS.items()}
        starts = {n: IDENTITY if found is None or fixed_name == "ADC" else found for n, found in untouched.items()}
        errors = {(name, local): [] for name in METHODS for local in (False, True)}
        for local in [False, True] * trials:
            planted = plant(moving, apply(starts["ours"], lesion.points_mm.mean(axis=0)), random, local)
            for name, method in METHODS.items():
                found, taken = method(fixed, planted.moving, lesion)
                errors[name, local].append(_error_mm(found, planted.truth @ starts[name], lesion))
                seconds[name, "brain" if case.startswith("ReMIND") else "prostate"] += taken
        cells = [f"{case} {fixed_name}, {moving_name}"]
        for name in METHODS:
            cells.append(f"{_error_mm(untouched[name], IDENTITY, lesion):.1f}".replace("nan", "failed"))
            cells += [_summary(errors[name, local]) for local in (False, True)]
        rows.append(cells)
    return rows, seconds


def measure(seed: int) -> Result:
    seconds = compare(VOLUMES, 1, seed)[1]
    own, theirs = (seconds[name, "brain"] + seconds[name, "prostate"] for name in METHODS)
    return Result(
        races=[
            Race(f"Registration, {2 * len(PAIRS)} real pairs", own, "elastix, default rigid map", theirs, 10),
            Race("Of those, the prostate's", seconds["ours", "prostate"], "The same", seconds["elastix", "prostate"]),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("volumes", type=Path)
    parser.add_argument("--trials", type=int, default=5, help="of each kind, for each pair")
    parser.add_argument("--seed", type=int, default=200)
    rows = compare(**vars(parser.parse_args()))[0]
    print("Millimetres at the lesion: the untouched pair's movement, then median / worst error.\n")
    print(table(["Pair", *(f"{n}: {kind}" for n in METHODS for kind in ("untouched", "rigid", "local"))], rows))


if __name__ == "__main__":
    main()
