"""The GPU's tests, then its speed: RadioFormer on 8 sequences at the paper's size, and PG3D-ViT's prompts.

    python -m benchmarks.gpu [--no-tests]

The timings use noise and random weights, so they need neither scans, SimpleITK nor the internet.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch.utils.data import DataLoader

from TumorTransformerLib.imaging.crop_geometry import CropSettings
from TumorTransformerLib.learning import trainer
from TumorTransformerLib.learning.batching import opinions_on
from TumorTransformerLib.learning.cross_validation import describe_model
from TumorTransformerLib.learning.devices import Compute, choose_compute
from TumorTransformerLib.learning.methods import open_course, open_ensemble
from TumorTransformerLib.learning.plan import Plan, make_plan
from TumorTransformerLib.learning.recipes import recipe_named
from TumorTransformerLib.learning.runs import fold_path
from TumorTransformerLib.progress import Stage, Step, silent

from .noise import use_random_weights, write_crops
from .plain import PlainCases, PlainRadioFormer
from .results import Result, Target, duration, table

SEQUENCES, FOLDS, SMALL_CARD_BYTES = 8, 5, 7 * 2**30  # an 8 GB card keeps some for itself


@dataclass(frozen=True)
class Bench:
    work: Path
    compute: Compute
    cases: int
    steps: int

    def each(self, step: Callable[[], object], cases: int) -> float:
        """Seconds a case, once kernels are chosen and the loader's head start is used up."""
        moments = []
        for count in (self.steps // 2, self.steps):
            for _ in range(count):
                step()
            torch.ones(1, device=self.compute.device).item()
            moments.append(time.perf_counter())
        return (moments[1] - moments[0]) / (self.steps * cases)

    def papers_loop(self, plan: Plan) -> float:
        files = [[self.work / f"{case.id} {name}.npy" for name in plan.prepared.sequences] for case in plan.cases[:16]]
        for case, paths in zip(plan.cases, files, strict=False):
            for path, image in zip(paths, plan.prepared.arrays(case), strict=False):
                np.save(path, image.astype(np.float32))
        size, device = plan.recipe.schedule.batch_size, self.compute.device
        cases = PlainCases(files, 4 * size * self.steps)
        batches = iter(DataLoader(cases, size, num_workers=min(8, os.cpu_count()), pin_memory=device.type == "cuda"))
        network = PlainRadioFormer(SEQUENCES, 2).to(device)
        optimiser = torch.optim.AdamW(network.parameters(), 1e-4, weight_decay=0.05)

        def step() -> float:
            windows, labels = (each.to(device) for each in next(batches))
            optimiser.zero_grad()
            (loss := torch.nn.functional.cross_entropy(network(windows), labels)).backward()
            optimiser.step()
            return loss.item()

        return self.each(step, size)

    def training(self, plan: Plan) -> tuple[float, str]:
        """Through the product's own trainer, with whatever it said. The networks stay as a model for `prediction`."""
        said, schedule, folder = [], plan.recipe.schedule, self.work / plan.recipe.name
        network, lesson = open_course(plan, folder, self.compute, silent).start(0)
        ours, cases = trainer.Trainer(network, lesson, schedule, self.compute, said.append), torch.tensor(lesson.cases)
        start = time.perf_counter()
        ours.step(cases[torch.randint(len(cases), (schedule.batch_size,))], 1.0).item()
        first = time.perf_counter() - start
        taken = self.each(
            lambda: ours.step(cases[torch.randint(len(cases), (schedule.batch_size,))], 1.0), schedule.batch_size
        )
        for fold in range(FOLDS):
            self.compute.team.write(fold_path(folder, fold), network.own_state())
        return taken, " ".join([f"Compiled in {duration(first)}."] * ours.is_compiled + said[-1:])

    def prediction(self, plan: Plan) -> float:
        """From the prepared files to logits, for a case and a network."""
        ensemble = open_ensemble(describe_model(plan, self.work / plan.recipe.name), self.compute)
        for cases in (plan.cases[: self.cases // 5], plan.cases):
            start = time.perf_counter()
            opinions_on(ensemble, plan.prepared, cases, [range(FOLDS)] * len(cases), Stage(silent, "", len(cases)))
        return (time.perf_counter() - start) / (len(cases) * FOLDS)

    def prompting(self) -> list[list[str]]:
        side, moments = 64 if self.compute.device.type == "cuda" else 16, {}

        def clock(event: Step | str) -> None:
            if isinstance(event, Step):
                moments.setdefault(event.stage, []).append(time.perf_counter())

        prepared = write_crops(self.work / "organs", CropSettings(False, True, "volume", (side,) * 3), 1, self.cases)
        plan = make_plan(prepared, recipe_named("pg3d", "full").with_settings({"epochs": 30}), FOLDS, 0)
        open_course(plan, self.work / "pg3d", self.compute, clock).start(0)
        prompts, steps = moments["Making prompts"], moments["Pretraining"][2:]
        pretraining = (steps[-1] - steps[0]) / (len(steps) - 1) / plan.recipe.schedule.batch_size
        return [
            [f"PG3D-ViT `full` at {side}³: pretraining", duration(pretraining), ""],
            ["Its prompts, with their frame", duration((prompts[-1] - prompts[0]) / (len(prompts) - 1)), ""],
        ]


@contextmanager
def small_card(device: torch.device) -> Iterator[None]:
    if device.type != "cuda":
        yield
        return
    torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info(device)[1]
    torch.cuda.set_per_process_memory_fraction(min(1.0, SMALL_CARD_BYTES / total), device.index)
    with mock.patch.object(Compute, "resident_bytes", SMALL_CARD_BYTES // 3):
        yield
    torch.cuda.set_per_process_memory_fraction(1.0, device.index)


def measure(work: Path, device: str = "cuda", cases: int = 200, steps: int = 60) -> Result:
    bench = Bench(work, choose_compute(device, "auto", print), cases, steps)
    paper, full = (recipe_named("radioformer", name) for name in ("paper", "full"))
    use_random_weights(work, paper.network.encoder)
    prepared = write_crops(work / "crops", CropSettings(), SEQUENCES, cases)
    plan = make_plan(prepared, paper, FOLDS, 0)
    theirs, trained = bench.papers_loop(plan), {"Our `paper`": bench.training(plan)}
    with mock.patch.object(Compute, "resident_bytes", 0):
        trained["The same, read from disk"] = bench.training(plan)
    with mock.patch.object(trainer, "compiling_pays", lambda *_: False):
        trained["The same, not compiled"] = bench.training(plan)
    trained["Our `full`"] = bench.training(full_plan := make_plan(prepared, full, FOLDS, 0))
    with small_card(bench.compute.device):
        trained["The same, held to an 8 GB card's memory"] = bench.training(full_plan)
    ours, predicting = trained["Our `paper`"][0], bench.prediction(plan)
    rows = [
        ["The paper's loop", duration(theirs), ""],
        *([name, duration(taken), said] for name, (taken, said) in trained.items()),
        ["Prediction, for each of `paper`'s networks", duration(predicting), ""],
        *bench.prompting(),
    ]
    targets = [
        Target("GPU training against the paper's loop", theirs / ours, least=5),
        Target("GPU training, a case (the aim is for an H100)", 1000 * ours, most=4, unit=" ms"),
        Target("GPU prediction, a case and network (the same)", 1000 * predicting, most=1.5, unit=" ms"),
    ]
    return Result(f"On {bench.compute}.\n\n{table(['Work', 'A case', 'Remarks'], rows)}", targets)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--device", default="cuda", help="cpu tries this script itself")
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--steps", type=int, default=60)
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("There is no CUDA device here.")
    tests = [sys.executable, "-m", "pytest", Path(__file__).parent.parent / "Testing" / "test_gpu.py"]
    status = 0 if options.no_tests else subprocess.run(tests, check=False).returncode
    with tempfile.TemporaryDirectory() as work:
        result = measure(Path(work), options.device, options.cases, options.steps)
    print(result.markdown, table(["Figure", "Aim", "Measured", "Holds"], [t.row for t in result.targets]), sep="\n\n")
    sys.exit(status)


if __name__ == "__main__":
    main()
