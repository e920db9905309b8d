"""A real cohort at default settings: time from import to report, AUC over seeds, and shuffled labels.

python -m benchmarks.cohort SOURCE --label grade [--seeds 3] [--shuffles 10]
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import TumorTransformerLib as library

from .plain import PlainRadioFormer
from .results import Race, Result, Target
from .timing import timed_command

PAPER_EPOCHS, PAPER_BATCH, FOLDS = 300, 4, 5


def paper_seconds_per_case(sequences: int) -> float:
    """Training steps of the paper's network in plain fp32, with no loading, augmentation or validation."""
    network = PlainRadioFormer(sequences, 2)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4, weight_decay=0.05)
    windows, labels = torch.rand(PAPER_BATCH, sequences, 14, 112, 112), torch.arange(PAPER_BATCH) % 2
    times = []
    for _ in range(4):
        start = time.perf_counter()
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(windows), labels).backward()
        optimiser.step()
        times.append(time.perf_counter() - start)
    return min(times) / PAPER_BATCH


def measure(work: Path, glioma: Path) -> Result:
    importing = timed_command("import", glioma, work / "study", "--label", "grade")
    training = timed_command("train", work / "study", work / "run", "--device", "cpu")
    study = library.Study.open(work / "study")
    complete = sum(len(case.scans) == len(study.sequences) for case in study.cases)
    projected = paper_seconds_per_case(len(study.sequences)) * complete * (FOLDS - 1) * PAPER_EPOCHS
    what = f"{len(study.cases)} glioma patients, import to report"
    targets = [
        Target(f"{what}: peak memory", max(importing.gigabytes, training.gigabytes), most=4, unit=" GB"),
        Target(
            "Calibration and the report, as a share of that training",
            100 * _reporting(work) / training.seconds,
            most=5,
            unit="%",
        ),
    ]
    race = Race(what, importing.seconds + training.seconds, "The paper's recipe in fp32, projected", projected, 200)
    return Result(targets=targets, races=[race])


def _reporting(work: Path) -> float:
    """Repeating a finished run scores its cases again, and then does all that follows."""
    ends = {}

    def listener(event: library.Step | str) -> None:
        ends[getattr(event, "stage", "")] = time.perf_counter()

    library.train(work / "study", work / "run", device="cpu", listener=listener)
    return time.perf_counter() - ends["Scoring held-out cases"]


def aucs(run: Path) -> list[float]:
    metrics = json.loads((run / "metrics.json").read_text())
    return [part["auc"]["value"] for part in (metrics, metrics["network"], metrics["measurements"])]


def show(title: str, rows: list[list[float]]) -> None:
    for name, values in zip(("saved model", "network", "measurements"), np.transpose(rows), strict=True):
        print(f"{title}, {name}: mean AUC {values.mean():.3f} of {values.round(3).tolist()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--label", required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--shuffles", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        study = library.import_study(arguments.source, folder / "study", label=arguments.label)
        for seed in range(arguments.seeds):
            library.train(study.folder, folder / f"seed{seed}", seed=seed, device="cpu")
        show("true labels", [aucs(folder / f"seed{seed}") for seed in range(arguments.seeds)])

        shuffled = []
        for number in range(arguments.shuffles):
            labels = np.random.default_rng(number).permutation([case.label for case in study.cases]).tolist()
            replace(study, cases=[replace(c, label=x) for c, x in zip(study.cases, labels, strict=True)]).save()
            shuffled.append(aucs(library.train(study.folder, folder / f"shuffle{number}", device="cpu").folder))
        if shuffled:
            show("shuffled labels", shuffled)


if __name__ == "__main__":
    main()
