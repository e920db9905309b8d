"""The BI-RADS model on BrEaST's categories 3 to 5: five folds with three seeds, and the time from file to answer.

python -m benchmarks.ultrasound ../shared/data/breast-ultrasound WORK

Repeating the command keeps the finished folds.
"""

import argparse
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import TumorTransformerLib as library
from TumorTransformerLib.learning.birads.recipes import RECIPES
from TumorTransformerLib.learning.ensemble import Inputs
from TumorTransformerLib.models import measurements
from TumorTransformerLib.models.birads.published import SIDE, OneLook
from TumorTransformerLib.study.case_preparation import prepare_case
from TumorTransformerLib.study.ordered_categories import BIRADS
from TumorTransformerLib.study.prepared import PreparedCase

from .catalogue import training
from .data import BREAST
from .inputs import write_pictures
from .results import Race, Result

METRICS = ("quadratic_kappa", "malignancy_auc", "box_iou", "accuracy")
TIMED = 30


def time_prediction(study: library.Study, model: Path) -> Race:
    """Every fold answers for every image, as for a new patient, and no mark is given."""
    ensemble = library.load_model(model, device="cpu").ensemble
    saved, dtype = ensemble.model, ensemble.compute.dtype
    # timm's Swin-T under the paper's decoder. Random weights take as long as trained ones.
    plain = [OneLook(RECIPES["paper"].network, len(BIRADS)).eval().to(dtype) for _ in saved.folds]

    def ours(case: object) -> object:
        crops, findings = prepare_case(study, replace(case, mask=None), saved.scaling, saved.crops, "")
        arrays = torch.from_numpy(np.stack([*crops.images.values(), crops.lesion]))[None]
        measured = measurements.measure([PreparedCase("", "", "", "", "", "", "", findings)], list(saved.scaling))[0]
        inputs = Inputs(arrays, torch.ones(1, 1, dtype=torch.bool), torch.zeros(1), measured, crops.grid)
        return ensemble.answer(inputs, range(len(saved.folds)))

    @torch.inference_mode()
    def papers(case: object) -> object:
        grey = Image.open(case.scans[study.reference]).convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        picture = (torch.from_numpy(np.array(grey))[None, None] / 255).to(dtype)
        return torch.stack([network(picture).logits.softmax(dim=1) for network in plain]).mean(dim=0)

    times = {ours: [], papers: []}
    for case in study.cases[: TIMED + 1]:
        for way, taken in times.items():
            start = time.perf_counter()
            way(case)
            taken.append(time.perf_counter() - start)
    own, other = (statistics.median(taken[1:]) for taken in times.values())
    return Race("An ultrasound image, file to answer, five folds", own, "Five of the paper's Swin-T", other, 2)


def measure(work: Path, seed: int) -> Result:
    """A model takes as long however well it has learned, so this one learns briefly, from synthetic images."""
    briefly = library.import_study(write_pictures(work / "pictures", 15, seed), work / "synthetic").folder
    model = training(briefly, work / "run", "birads", 5).call().model
    return Result(races=[time_prediction(library.import_study(BREAST, work / "study", classes=BIRADS), model)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    study = library.import_study(options.source, options.work / "study", classes=BIRADS)
    for seed in range(options.seeds):
        start = time.process_time()
        run = library.train(study.folder, options.work / f"seed {seed}", model="birads", recipe="quick", seed=seed)
        figures = ", ".join(
            f"{name} {run.metrics[name].value:.3f} ({run.metrics[name].low:.2f} to {run.metrics[name].high:.2f})"
            for name in METRICS
        )
        print(f"Seed {seed}: {figures}; {time.process_time() - start:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
