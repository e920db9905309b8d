"""Time the whole product, and print the tables of docs/benchmarks.md.

Each section runs in a fresh process, and its result is kept. Without names, the sections that have none are run.
"""

import argparse
import inspect
import json
import os
import platform
import secrets
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import asdict
from importlib import import_module, metadata
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from Testing.host.api import LISTING
from TumorTransformerLib.files import write_json

from .data import BRAIN, BREAST, DICOM_FILE, ROOT, VOLUMES
from .results import Result, duration, placed, table

PAGE = ROOT / "docs" / "benchmarks.md"


def _has_host() -> bool:
    return LISTING.is_file() and bool(find_spec("slicer_core"))


def _has_cuda() -> bool:
    import torch

    return torch.cuda.is_available()


# What each needs, and whether that is here.
SECTIONS: dict[str, tuple[str, Callable[[argparse.Namespace], object]]] = {
    "startup": ("the test host", lambda _: _has_host()),
    "features": ("the test host", lambda _: _has_host()),
    "growth": ("", lambda _: True),
    "limits": ("", lambda _: True),
    "cohort": ("--glioma", lambda options: options.glioma),
    "registration": (f"itk-elastix and {VOLUMES}", lambda _: VOLUMES.is_dir() and find_spec("itk")),
    "prediction": ("", lambda _: True),
    "prompts": (str(BRAIN), lambda _: BRAIN.is_file()),
    "ultrasound": (str(BREAST), lambda _: BREAST.is_dir()),
    "dicom": (str(DICOM_FILE), lambda _: DICOM_FILE.is_file()),
    "peers": ("", lambda _: True),
    "panels": (f"the test host and {VOLUMES}", lambda _: _has_host() and VOLUMES.is_dir()),
    "memory": ("", lambda _: True),
    "gpu": ("CUDA", lambda _: _has_cuda()),
}


def measured(name: str, offered: dict[str, Any]) -> Result:
    """A section's `measure` is given those of the options that it asks for."""
    module = import_module(f"benchmarks.{name}")
    with tempfile.TemporaryDirectory(prefix="benchmark-") as work, redirect_stdout(sys.stderr):
        offered = offered | {"work": Path(work)}
        return module.measure(**{each: offered[each] for each in inspect.signature(module.measure).parameters})


def run(name: str, options: argparse.Namespace) -> dict[str, Any]:
    start = time.perf_counter()
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        result = fresh.submit(measured, name, vars(options)).result()
    return {"seconds": time.perf_counter() - start, "seed": options.seed, **asdict(result)}


def tables(kept: dict[str, dict[str, Any]]) -> dict[str, str]:
    """By their places on the page."""
    results = {name: Result.from_json(kept[name]) for name in SECTIONS if name in kept}
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "numpy", "SimpleITK"))
    machine = f"{os.cpu_count()} cores, {platform.system()} on {platform.machine()}"
    seeds = ", ".join(sorted({str(each["seed"]) for each in kept.values()}))
    return {
        "run": f"{machine}, Python {platform.python_version()}, "
        f"{versions}. Seed {seeds}. The run took {sum(each['seconds'] for each in kept.values()) / 60:.0f} minutes.",
        "races": table(
            ["Work", "Ours", "Peer", "Its time", "Ratio", "Aim", "Holds"],
            [race.row for result in results.values() for race in result.races],
        ),
        "targets": table(
            ["Figure", "Aim", "Measured", "Holds"],
            [target.row for result in results.values() for target in result.targets],
        ),
        **{name: result.markdown for name, result in results.items() if result.markdown},
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"run these again: {', '.join(SECTIONS)}")
    parser.add_argument("--results", type=Path, default=ROOT / "build" / "benchmarks.json", help="where they are kept")
    parser.add_argument("--write", action="store_true", help="put the tables into docs/benchmarks.md")
    parser.add_argument("--glioma", type=Path, metavar="FOLDER", help="the glioma cohort's case folders")
    parser.add_argument("--large", type=int, default=1000, help="cases in the large cohort")
    parser.add_argument("--thorough", action="store_true", help="heavy jobs on it through every interface too")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="by default a new one")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}")
    kept, failed = json.loads(options.results.read_bytes()) if options.results.is_file() else {}, []
    for name in options.sections or [name for name in SECTIONS if name not in kept]:
        needs, is_here = SECTIONS[name]
        if not is_here(options):
            print(f"Skipped {name}, which needs {needs}.", file=sys.stderr)
            continue
        try:
            kept[name] = run(name, options)
        except Exception:  # the other sections are still worth their time
            traceback.print_exc()
            failed.append(name)
        else:
            write_json(options.results, kept)
            print(f"Finished {name} in {duration(kept[name]['seconds'])}.", file=sys.stderr)
    for name, markdown in tables(kept).items():
        print(f"## {name}\n\n{markdown}\n")
        if options.write:
            PAGE.write_text(placed(PAGE.read_text("utf-8"), name, markdown), "utf-8")
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)
