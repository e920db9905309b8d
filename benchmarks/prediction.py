"""Prediction for one 8-sequence case, beside the paper's network in plain timm.

    python -m benchmarks.prediction [--device cpu]

The models are trained briefly on synthetic cases, then loaded from their saved form.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import TumorTransformerLib as library
from TumorTransformerLib.imaging.geometry import Volume
from TumorTransformerLib.imaging.reading import write_nifti
from TumorTransformerLib.imaging.resampling import resample
from TumorTransformerLib.jobs.phantoms import make_phantom
from TumorTransformerLib.learning.devices import choose_compute
from TumorTransformerLib.learning.methods import open_ensemble
from TumorTransformerLib.learning.radioformer.windows import CENTRE
from TumorTransformerLib.learning.saved import SavedModel
from TumorTransformerLib.study.tables import write_table

from .plain import PlainRadioFormer

CASES, TRAINED, SEQUENCES, ROUNDS = 24, 8, 8, 25


def write_study(folder: Path) -> Path:
    """Noisy copies of a phantom's two sequences, with the lesion's brightness scaled.

    The labelled cases are very dark or very bright, which a few steps can learn. The others lie
    between, where probabilities are most sensitive to rounding.
    """
    for number in range(CASES):
        phantom, random = make_phantom(number, misaligned=False), np.random.default_rng(number)
        gain = (0.3, 1.3)[number % 2] if number < TRAINED else np.interp(number, [TRAINED, CASES], [0.45, 1.0])
        write_nifti(folder / f"scans/{number}/mask.nii.gz", phantom.mask)
        for index, scan in enumerate([*phantom.scans.values()] * (SEQUENCES // 2)):
            scaled = scan.voxels * (1 + (gain - 1) * resample(phantom.mask, scan.grid, outside=0))
            noisy = (scaled + random.integers(0, 10, scan.grid.shape)).astype(np.int16)
            write_nifti(folder / f"scans/{number}/S{index}.nii.gz", Volume(noisy, scan.grid))
    write_table(folder / "scans/labels.csv", ["case", "label"], [{"case": n, "label": n % 2} for n in range(TRAINED)])
    return library.import_study(folder / "scans", folder / "study").folder


def medians(work: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Taken in turns, so that a slow spell of the machine falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(ROUNDS):
        for name, call in work.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    compute, exact = (choose_compute(device, precision, print) for precision in ("auto", "fp32"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        study = write_study(folder)
        ensembles, inputs = {}, {}
        for recipe, options in {"quick": {"folds": 5}, "paper": {"folds": 2, "settings": {"epochs": 8}}}.items():
            model = SavedModel.open(
                library.train(study, folder / recipe, recipe=recipe, device=device, **options).model
            )
            prepared = library.prepare(study, recipe=recipe)
            ensembles[recipe], precise = open_ensemble(model, compute), open_ensemble(model, exact)
            inputs[recipe] = [ensembles[recipe].inputs(prepared, case) for case in prepared.cases]
            folds = [0] if recipe == "paper" else range(5)
            low, high = (
                np.array([e.answer(x, folds).network[0] for x in inputs[recipe]]) for e in (ensembles[recipe], precise)
            )
            print(
                f"{recipe} on {compute}: probabilities within {np.abs(low - high).max():.4f} of fp32 "
                f"over {CASES} cases, which range from {high.min():.2f} to {high.max():.2f}, "
                f"with {(np.abs(high - 0.5) < 0.3).sum()} from 0.2 to 0.8"
            )

        plain = PlainRadioFormer(SEQUENCES, 2).eval().to(compute.device, torch.bfloat16)
        windows = CENTRE.of(inputs["paper"][0].crops)[:, :-1].bfloat16()
        seconds = medians(
            {
                "one paper network, plain bf16 timm": torch.inference_mode()(lambda: plain(windows).softmax(1).cpu()),
                "one paper network, ours": lambda: ensembles["paper"].answer(inputs["paper"][0], [0]),
                "the whole quick ensemble": lambda: ensembles["quick"].answer(inputs["quick"][0], range(5)),
            }
        )
        for name, taken in seconds.items():
            print(f"{name}: {taken * 1000:.0f} ms, {next(iter(seconds.values())) / taken:.2f}x")


if __name__ == "__main__":
    main()
