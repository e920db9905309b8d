"""Every command's time and peak memory on a synthetic cohort, and on one ten times its size.

python -m benchmarks.scaling [--cases 30]
"""

import argparse
import tempfile
from pathlib import Path

from TumorTransformerLib.jobs.phantoms import write_phantoms

from .timing import timed_command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=30)
    small = parser.parse_args().cases
    costs: dict[str, list[str]] = {}
    for count in (small, 10 * small):
        with tempfile.TemporaryDirectory() as scratch:
            scans, study, run, out = (Path(scratch) / name for name in ("scans", "study", "run", "out"))
            write_phantoms(scans, count, seed=1)
            for name, arguments in {
                "import": ["import", scans, study],
                "prepare": ["prepare", study],
                "prepare, nothing changed": ["prepare", study],
                "train": ["train", study, run],
                "predict": ["predict", run / "model", study, out],
                "predict --maps": ["predict", run / "model", study, out, "--maps"],
            }.items():
                costs.setdefault(name, []).append(str(timed_command(*arguments)))
    print(f"| Command | {small} cases | {10 * small} cases |\n|---|---|---|")
    for name, cells in costs.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
