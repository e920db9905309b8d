"""Prediction for one 8-sequence case, beside the paper's network in plain timm.

The models are trained briefly on synthetic cases, then loaded from their saved form.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch

import TumorTransformerLib as library
from TumorTransformerLib.imaging.geometry import Volume
from TumorTransformerLib.imaging.reading import write_nifti
from TumorTransformerLib.imaging.resampling import resample
from TumorTransformerLib.jobs.phantoms import make_phantom
from TumorTransformerLib.learning.radioformer.windows import CENTRE
from TumorTransformerLib.study.tables import write_table

from .plain import PlainRadioFormer
from .results import Race, Result, Target
from .timing import medians

CASES, TRAINED, SEQUENCES, ROUNDS = 16, 8, 8, 15


def write_study(folder: Path, seed: int) -> Path:
    """Noisy copies of a phantom's two sequences, with the lesion's brightness scaled.

    The labelled cases are very dark or very bright, which a few steps can learn. The others lie
    between, where probabilities are most sensitive to rounding.
    """
    for number in range(CASES):
        phantom, random = make_phantom(number, seed, misaligned=False), np.random.default_rng(number)
        gain = (0.3, 1.3)[number % 2] if number < TRAINED else np.interp(number, [TRAINED, CASES], [0.45, 1.0])
        write_nifti(folder / f"scans/{number}/mask.nii.gz", phantom.mask)
        for index, scan in enumerate([*phantom.scans.values()] * (SEQUENCES // 2)):
            scaled = scan.voxels * (1 + (gain - 1) * resample(phantom.mask, scan.grid, outside=0))
            noisy = (scaled + random.integers(0, 10, scan.grid.shape)).astype(np.int16)
            write_nifti(folder / f"scans/{number}/S{index}.nii.gz", Volume(noisy, scan.grid))
    write_table(folder / "scans/labels.csv", ["case", "label"], [{"case": n, "label": n % 2} for n in range(TRAINED)])
    return library.import_study(folder / "scans", folder / "study").folder


def measure(work: Path, seed: int) -> Result:
    study, answers, targets, spans = write_study(work, seed), {}, [], []
    for recipe, folds, epochs in (("quick", 5, 40), ("paper", 2, 6)):
        run = library.train(study, work / recipe, recipe=recipe, folds=folds, device="cpu", settings={"epochs": epochs})
        fast, exact = (library.load_model(run.model, device="cpu", precision=p).ensemble for p in ("auto", "fp32"))
        prepared, used = library.prepare(study, recipe=recipe), [0] if recipe == "paper" else range(folds)
        inputs = [fast.inputs(prepared, case) for case in prepared.cases]
        low, high = (np.array([each.answer(x, used).raw_network[0] for x in inputs]) for each in (fast, exact))
        gap = float(np.abs(low - high).max())
        targets.append(Target(f"RadioFormer `{recipe}`: a probability's distance from fp32", gap, most=0.02, unit=""))
        spans.append(f"{high.min():.2f} to {high.max():.2f} for `{recipe}`")
        answers[recipe] = partial(fast.answer, inputs[0], used)

    plain = PlainRadioFormer(SEQUENCES, 2).eval().to(fast.compute.dtype)
    windows = CENTRE.of(inputs[0].crops)[:, :-1].to(fast.compute.dtype)
    taken = medians(answers | {"plain": torch.inference_mode()(lambda: plain(windows).softmax(1))}, ROUNDS)
    peer = "One of the paper's networks in plain timm"
    races = [
        Race("RadioFormer: an 8-sequence case, five `quick` folds", taken["quick"], peer, taken["plain"], least=2),
        Race("RadioFormer: the same, one `paper` fold", taken["paper"], peer, taken["plain"], least=1),
    ]
    return Result(f"The {CASES} cases' probabilities span {', and '.join(spans)}.", targets, races)
