"""A case's whole prompt, against registering the same references one by one with SimpleITK's mutual information.

python -m benchmarks.prompts ../shared/data/mri/volumes/ReMIND-022/T2.nii.gz

The scan is posed at random, given its own gain, shading and noise, and resampled to a crop, for each of 40 references
and each target. So the true alignment of every pair is known.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume, apply
from TumorTransformerLib.imaging.itk import to_image, to_matrix
from TumorTransformerLib.imaging.reading import read_volume
from TumorTransformerLib.learning.pg3d.recipes import RECIPES
from TumorTransformerLib.models.pg3d.atlas import Atlas, References
from TumorTransformerLib.models.pg3d.poses import common_frame, warp

from .data import BRAIN
from .planted import posed
from .results import Race, Result, table

REFERENCES, TARGETS, SIDES = 40, 3, (32, 64)
SAMPLES = 8000


def mutual_information(fixed: sitk.Image, moving: sitk.Image) -> np.ndarray:
    """Of the optimisers and sampling rates tried, the quickest that came within a millimetre."""
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(24)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, SAMPLES / fixed.GetNumberOfPixels()), 1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2.0, 1e-3, 200, 0.7, 1e-9)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform()))
    transform = method.Execute(fixed, moving)
    sitk.Resample(moving, fixed, transform)
    return to_matrix(transform)


def compare(scan: Volume, side: int, seed: int) -> tuple[Race, list[str]]:
    """The times, and a row of errors in mm as median / worst."""
    random, grid = np.random.default_rng(seed), Grid.centred(scan.grid.centre_mm, AXIAL, 240 / side, side)
    references, motions = zip(*(posed(scan, grid, random) for _ in range(REFERENCES)), strict=True)
    atlas, volumes = (
        Atlas(replace(RECIPES["paper"].network, mirror=True), grid.shape, 2, True),
        torch.tensor(np.array(references)),
    )
    atlas.frame.copy_(common_frame(volumes, atlas.sides, atlas.mirrors))
    poses = atlas.poses(volumes)
    atlas.keep(References(warp(volumes[:, None], poses)[:, 0].half(), torch.arange(REFERENCES) % 2))

    # From grid_sample's coordinates to millimetres.
    to_mm = np.vstack([np.column_stack([np.eye(3) * 120, grid.centre_mm]), [0, 0, 0, 1]])
    times, errors = {"ours": [], "SimpleITK": []}, {"ours": [], "SimpleITK": []}
    for _ in range(TARGETS):
        voxels, motion = posed(scan, grid, random)
        head, target = apply(grid.to_lps, np.argwhere(voxels > 0.4)), torch.tensor(voxels)[None]
        start = time.perf_counter()
        atlas.prompts(atlas.averages(target, pose := atlas.poses(target), [1]))
        times["ours"].append(time.perf_counter() - start)
        found = {"ours": to_mm @ (poses @ pose.inverse()).numpy() @ np.linalg.inv(to_mm)}
        fixed, images = to_image(Volume(voxels, grid)), [to_image(Volume(each, grid)) for each in references]
        start = time.perf_counter()
        found["SimpleITK"] = [mutual_information(fixed, image) for image in images]
        times["SimpleITK"].append(time.perf_counter() - start)
        for name, transforms in found.items():
            for transform, own in zip(transforms, motions, strict=True):
                errors[name].append(
                    np.linalg.norm(apply(transform, head) - apply(own @ np.linalg.inv(motion), head), axis=1).mean()
                )
    own, theirs = (float(np.median(taken)) for taken in times.values())
    race = Race(f"A case's prompt from {REFERENCES} references, {side}³", own, "SimpleITK, pair by pair", theirs, 20)
    return race, [f"{side}³", *(f"{np.median(each):.2f} / {max(each):.2f}" for each in errors.values())]


def measure(seed: int) -> Result:
    scan = read_volume(BRAIN)
    return Result(races=[compare(scan, side, seed)[0] for side in SIDES])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    scan = read_volume(parser.parse_args().scan)
    print(table(["Crop", "Ours", "SimpleITK"], [compare(scan, side, side)[1] for side in SIDES]))
