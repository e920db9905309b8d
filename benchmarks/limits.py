"""How near each hot loop comes to what this processor does with the bare kernel, measured in the same run."""

import math
import statistics
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import SimpleITK as sitk
import torch
from scipy import fft
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import TumorTransformerLib as library
from TumorTransformerLib.imaging.crop_geometry import CROP_SHAPE, WINDOW_SHAPE
from TumorTransformerLib.imaging.geometry import AXIAL, IDENTITY, Grid
from TumorTransformerLib.imaging.reading import read_volume, write_nifti
from TumorTransformerLib.imaging.registration.align import BOX_MM, REACH_MM
from TumorTransformerLib.imaging.registration.edges import Blurred, Template
from TumorTransformerLib.imaging.registration.refine import Refiner
from TumorTransformerLib.imaging.registration.search import best_translations, search_grid
from TumorTransformerLib.imaging.resampling import Sampler, resample, resample_averaging
from TumorTransformerLib.jobs.phantoms import Phantom, make_phantom
from TumorTransformerLib.learning.devices import choose_compute
from TumorTransformerLib.learning.names import MODEL_TITLES
from TumorTransformerLib.models.config import RadioFormerConfig
from TumorTransformerLib.models.pg3d.poses import find_poses
from TumorTransformerLib.models.slice_encoder import SliceEncoder
from TumorTransformerLib.progress import silent
from TumorTransformerLib.study.dicom.headers import read_header

from . import inputs
from .results import Result, figure, table
from .timing import seconds

CASES, ROUNDS = 10, 5
_TRAININGS = (("radioformer", "paper", 2), ("radioformer", "quick", 20), ("pg3d", "quick", 20), ("birads", "quick", 20))
_SEARCH_TRANSFORMS = 14  # six channels of each image, and two back


@dataclass(frozen=True)
class Limit:
    kernel: str
    rate: float
    unit: str

    def row(self, loop: str, rate: float) -> list[str]:
        return [loop, f"{figure(rate)} {self.unit}", self.kernel, figure(self.rate), f"{rate / self.rate:.0%}"]


def measure(work: Path, seed: int) -> Result:
    phantom = make_phantom(0, seed)
    scans = library.import_study(inputs.write_scans(work / "scans", CASES, seed), work / "study").folder
    pictures = library.import_study(inputs.write_pictures(work / "pictures", CASES, seed), work / "breast").folder
    products = {dtype: _product(dtype) for dtype in (torch.float32, choose_compute("cpu", "auto", silent).dtype)}
    rows = [limit.row("ViT-S encoder, 8 sequences", _encoder(dtype)) for dtype, limit in products.items()]
    for model, recipe, steps in _TRAININGS:
        rate = _training(pictures if model == "birads" else scans, work / f"{model} {recipe}", model, recipe, steps)
        rows.append([*products.values()][-1].row(f"Training step, {MODEL_TITLES[model]} `{recipe}`", rate))
    rows += [_poses(phantom), *_registration(phantom), *_reading(work, scans, phantom, seed)]
    return Result(table(["Loop", "Its rate", "Bare kernel", "Its rate", "Share"], rows))


def _rate(amount: float, action: Callable[[], object]) -> float:
    """A second, at the best of several turns."""
    return amount / min(seconds(action) for _ in range(ROUNDS))


def _product(dtype: torch.dtype) -> Limit:
    """The best of several shapes."""
    rates = []
    for rows, inner, columns in ((2048, 2048, 2048), (2400, 384, 1536)):
        pair = torch.randn(rows, inner).to(dtype), torch.randn(columns, inner).to(dtype)
        rates.append(_rate(2e-9 * rows * inner * columns, lambda pair=pair: functional.linear(*pair)))
    return Limit(f"Matrix product, {str(dtype).removeprefix('torch.')}", max(rates), "GFLOP/s")


@torch.inference_mode()
def _encoder(dtype: torch.dtype) -> float:
    encoder = SliceEncoder.pretrained(RadioFormerConfig()).to(dtype).eval()
    case = torch.rand(1, 9, *WINDOW_SHAPE), torch.ones(1, 8, dtype=torch.bool)
    with FlopCounterMode(display=False) as counter:
        encoder(*case)
    return _rate(1e-9 * counter.get_total_flops(), lambda: encoder(*case))


def _training(study: Path, run: Path, model: str, recipe: str, steps: int) -> float:
    """In a real training, the second step is counted and the next ones are timed, loading and all."""
    counter, moments = FlopCounterMode(display=False), []

    def listener(event: library.Step | str) -> None:
        if getattr(event, "stage", "") == "Training" and event.done:
            moments.append(time.perf_counter())
            if len(moments) == 1:
                counter.__enter__()
            elif len(moments) == 2:
                counter.__exit__(None, None, None)
            elif len(moments) == 2 + steps:
                raise InterruptedError

    settings = {"pretraining": "none"} if model == "pg3d" else {}
    with suppress(InterruptedError):
        library.train(
            study, run, model=model, recipe=recipe, folds=2, device="cpu", settings=settings, listener=listener
        )
    return 1e-9 * counter.get_total_flops() / statistics.median(np.diff(moments[1:]))


def _sampled(owner: object, sampler: str, action: Callable[[], object]) -> float:
    """Millions of interpolated values a second."""
    real, sizes = getattr(owner, sampler), []

    def counted(*arguments: Any, **options: Any) -> Any:
        sizes.append(math.prod((values := real(*arguments, **options)).shape))
        return values

    with mock.patch.object(owner, sampler, counted):
        action()
    return _rate(1e-6 * sum(sizes), action)


def _poses(phantom: Phantom) -> list[str]:
    grids = [Grid.centred(np.full(3, shift), AXIAL, 4.0, 32) for shift in np.linspace(-8, 8, 32)]
    volumes = torch.tensor(np.array([resample(phantom.scans["T1"], grid, outside=0) for grid in grids]))
    points = functional.affine_grid(0.9 * torch.eye(3, 4).expand(32, 3, 4), (32, 1, 32, 32, 32), align_corners=False)
    bare = _rate(1e-6 * volumes.numel(), lambda: functional.grid_sample(volumes[:, None], points, align_corners=False))
    own = _sampled(functional, "grid_sample", lambda: find_poses(volumes[16], volumes, torch.ones(3)))
    return Limit("torch's interpolation", bare, "M voxels/s").row("Prompt registration", own)


def _registration(phantom: Phantom) -> Iterator[list[str]]:
    fixed, moving = phantom.scans.values()
    coarse, fine = (Template(fixed, Grid.centred(phantom.nodule_mm, AXIAL, BOX_MM / n, n), 1) for n in (20, 36))
    region = search_grid(coarse.grid, REACH_MM)
    blurred, block = Blurred(moving, region, BOX_MM / 20), np.ones((4, 64, 64, 64), np.float32)

    def flops(count: int) -> float:
        return 2.5e-9 * count * math.log2(count)

    bare = Limit(
        "scipy's FFT", _rate(len(block) * flops(block[0].size), lambda: fft.rfftn(block, axes=(1, 2, 3))), "GFLOP/s"
    )
    own = _rate(
        _SEARCH_TRANSFORMS * flops(math.prod(region.shape)),
        lambda: best_translations(coarse, blurred, IDENTITY, REACH_MM, 4),
    )
    yield bare.row("Registration, search", own)

    image, kernel = sitk.GetImageFromArray(block[0, :32, :32, :32]), sitk.ResampleImageFilter()
    kernel.SetTransform(sitk.AffineTransform((np.eye(3) / 5).ravel().tolist(), (1, 1, 1)))
    kernel.SetSize(CROP_SHAPE[::-1])
    kernel.SetNumberOfWorkUnits(1)
    bare = Limit(
        "ITK's interpolation", _rate(1e-6 * math.prod(CROP_SHAPE), lambda: kernel.Execute(image)), "M voxels/s"
    )
    refiner, start = Refiner(fine), best_translations(coarse, blurred, IDENTITY, REACH_MM, 1)[0].transform
    near = refiner.surroundings(moving, start)
    yield bare.row("Registration, refinement", _sampled(Sampler, "onto", lambda: refiner.refine(near, start)))
    crop = Grid.centred(phantom.nodule_mm, AXIAL, (2.5, 0.4, 0.4), CROP_SHAPE).moved(phantom.motion)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    yield bare.row("Resampling a crop", _rate(1e-6 * math.prod(CROP_SHAPE), lambda: resample_averaging(moving, crop)))


def _reading(work: Path, study: Path, phantom: Phantom, seed: int) -> Iterator[list[str]]:
    write_nifti(path := work / "scan.nii.gz", scan := phantom.scans["T1"])
    packed, megabytes = path.read_bytes(), 1e-6 * scan.voxels.nbytes
    bare = Limit("zlib's inflation", _rate(megabytes, lambda: zlib.decompress(packed, 31)), "MB/s")
    yield bare.row("Reading a `.nii.gz`", _rate(megabytes, lambda: read_volume(path)))

    prepared = library.prepare(study)
    arrays = [prepared.arrays(case) for case in prepared.cases]
    gigabytes = 1e-9 * sum(array.nbytes for array in arrays)
    bare = Limit("Copying them in memory", _rate(gigabytes, lambda: [array.copy().size for array in arrays]), "GB/s")
    yield bare.row(
        "Reading prepared crops", _rate(gigabytes, lambda: [prepared.arrays(c).size for c in prepared.cases])
    )

    files = list(inputs.write_exams(work / "export", CASES, seed).glob("*/*"))
    bare = Limit("Reading the files", _rate(len(files), lambda: [len(file.read_bytes()) for file in files]), "files/s")
    yield bare.row("Parsing DICOM headers", _rate(len(files), lambda: [read_header(str(file)) for file in files]))
