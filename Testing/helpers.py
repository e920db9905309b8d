"""Small scans and studies that the tests share. All are synthetic unless they come from `real`."""

import csv
import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume, affine, apply
from TumorTransformerLib.imaging.itk import to_image

ROOT = Path(__file__).parent.parent
STORAGE_ORDERS = list(itertools.product(itertools.permutations(range(3)), itertools.product((False, True), repeat=3)))
# Enough to run every line of the trainer in about a second. It learns nothing.
TINY = {"epochs": 2, "members": 1, "encoder_depth": 1}


def absent(what):
    """Skip a test that needs something outside the repository. `.ci/run` has it all, and allows no such skip."""
    (pytest.fail if os.environ.get("TUMOR_TRANSFORMER_ALL_TESTS") else pytest.skip)(f"{what} is absent")


def shared(name):
    if not (path := ROOT.parent / "shared" / "data" / name).exists():
        absent(path)
    return path


def real(case, name):
    return shared("mri/volumes") / case / f"{name}.nii.gz"


def restored(volume, order, flips):
    """The same scan in another storage order."""
    voxels, to_lps = volume.voxels.transpose(order), volume.grid.to_lps[:, [*order, 3]]
    for axis in np.flatnonzero(flips):
        voxels = np.flip(voxels, axis)
        step = np.ones(3)
        step[axis] = -1
        to_lps = to_lps @ affine(np.diag(step), (step < 0) * (voxels.shape[axis] - 1))
    return Volume(voxels, Grid(voxels.shape, to_lps))


def points_of(grid):
    return apply(grid.to_lps, np.moveaxis(np.indices(grid.shape), 0, -1))


SMALL = Grid.centred((10, -20, 30), AXIAL, (3.0, 2.0, 2.0), (20, 36, 36))


def ball(centre_mm=(14, -16, 33), radius_mm=9.0, grid=SMALL):
    return Volume((np.linalg.norm(points_of(grid) - centre_mm, axis=-1) <= radius_mm).astype(np.uint8), grid)


def scan(seed=0, tissue=100.0, lesion=2.0, mask=None):
    """Noisy tissue, with a lesion at a known multiple of it."""
    mask = mask or ball()
    noise = np.random.default_rng(seed).normal(0, 0.02, mask.grid.shape)
    return Volume((tissue * (1 + (lesion - 1) * (mask.voxels > 0) + noise)).astype(np.float32), mask.grid)


def save(path, volume):
    """Written by SimpleITK, so that our reader is checked against another's writer."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(to_image(volume), str(path))
    return path


def write_case(folder, seed=0, sequences=("T1",), mask=None, lesion=2.0):
    for number, name in enumerate(sequences):
        save(folder / f"{name}.nii.gz", scan(1000 * number + seed, lesion=lesion, mask=mask))
    save(folder / "mask.nii.gz", mask or ball())
    return folder


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def problem_of(result, case):
    return " ".join(str(problem) for problem in result.problems if problem.case == case)


def peak_mm(path):
    image = sitk.ReadImage(str(path))
    voxels = sitk.GetArrayViewFromImage(image)
    index = np.unravel_index(voxels.argmax(), voxels.shape)
    return np.array(image.TransformIndexToPhysicalPoint([int(at) for at in index[::-1]]))


def command(*arguments):
    return python("-m", "TumorTransformerLib.cli", *arguments)


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=ROOT, check=False)
