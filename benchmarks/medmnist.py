"""PG3D-ViT on a MedMNIST file's official split: trained on `train`, calibrated on `val`, scored on `test`.

python -m benchmarks.medmnist FILE.npz WORK [--ablations] [--set NAME=VALUE...]

Repeating the command carries on where it stopped.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import TumorTransformerLib as library
from TumorTransformerLib.learning.names import named_values
from TumorTransformerLib.learning.recipes import ablations_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--ablations", action="store_true", help="the paper's four, with one seed")
    parser.add_argument("--set", nargs="*", metavar="NAME=VALUE", help="use another WORK for other settings")
    options = parser.parse_args()
    home = options.work / options.file.stem
    study = library.import_study(options.file, home / "study").folder
    runs = [(f"seed {seed}", seed, {}) for seed in range(1 if options.ablations else 3)]
    runs += [(name, 0, settings) for name, settings in ablations_of("pg3d").items() if options.ablations]
    aucs = []
    for name, seed, settings in runs:
        start, folder = time.process_time(), home / f"{options.recipe} {name}"
        run = library.train(
            study,
            folder,
            model="pg3d",
            recipe=options.recipe,
            folds=1,
            seed=seed,
            settings=settings | named_values(options.set),
        )
        metrics = json.loads((folder / "metrics.json").read_bytes())
        aucs.append(run.metrics["auc"].value)
        others = {
            "prompts less none": metrics.get("prompts_minus_none_auc"),
            "without leaks": metrics.get("without_leaks", {}).get("auc"),
        }
        extra = "".join(f"; {title} {found['value']:.3f}" for title, found in others.items() if found)
        print(
            f"{name}: AUC {aucs[-1]:.3f}, accuracy {run.metrics['accuracy'].value:.3f}{extra}; "
            f"{time.process_time() - start:.0f} s of CPU",
            flush=True,
        )
    if not options.ablations:
        print(f"Mean {statistics.mean(aucs):.3f}, standard deviation {statistics.stdev(aucs):.3f}")


if __name__ == "__main__":
    main()
