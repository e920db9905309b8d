"""Every feature through the library, the command line and the panels, on a small cohort and on a large one."""

import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import TumorTransformerLib as library
from Testing.host.desk import Desk

from .catalogue import Feature, catalogue, trained_models
from .results import Result, duration, table
from .timing import seconds, timed_command

SMALL, TRAINED = 10, 20
_PATIENCE_SECONDS = 3600
INTERFACES = ("Library", "Command", "Panel")


@dataclass(frozen=True)
class Timing:
    seconds: dict[str, float]
    """By interface."""
    gigabytes: float


def measure(work: Path, seed: int, thorough: bool, large: int) -> Result:
    models, timings = trained_models(work / "elsewhere", TRAINED, seed), defaultdict(list)
    with Desk(work / "desk") as desk:
        # After a training the panel goes on to classify every case, which has a row of its own.
        desk.session.predictions.classifyAll = lambda: None
        desk.window.open("Predict").automatic.checked = False
        # A first round that does not count loads torch, in this process and in the panels' workers.
        _warm_up(desk, work / "elsewhere/study", models)
        for number, count in enumerate((SMALL, large), 1):
            for feature in catalogue(work / str(count), count, SMALL, seed + number, models):
                everywhere = count == SMALL or thorough or not feature.heavy
                timings[feature.title].append(timing := _timing(feature, desk, everywhere))
                print(count, feature.title, *map(duration, timing.seconds.values()), sep=", ", file=sys.stderr)
    header = ["Feature", f"{SMALL} cases: library", "command", "panel", f"{large:,}: library", "command", "panel"]
    rows = [[title, *_cells(*pair, large - SMALL)] for title, pair in timings.items()]
    return Result(table([*header, "Each further case", "Peak GB"], rows))


def _timing(feature: Feature, desk: Desk, everywhere: bool) -> Timing:
    taken = {}
    if everywhere and feature.panel:
        feature.reset()
        clicked = feature.panel(desk)
        desk.settle()
        taken["Panel"] = seconds(lambda: (desk.click(*clicked), desk.settle(seconds=_PATIENCE_SECONDS)))
        desk.session.closeStudy()
        desk.window.open("Train").reset()
    if everywhere:
        feature.reset()
        taken["Library"] = seconds(feature.job.call)
    feature.reset()
    cost = timed_command(*feature.job.command)
    return Timing(taken | {"Command": cost.seconds}, cost.gigabytes)


def _cells(small: Timing, large: Timing, further: int) -> list[str]:
    times = [
        duration(each.seconds[name]) if name in each.seconds else "" for each in (small, large) for name in INTERFACES
    ]
    # The library's times are free of start-up and its noise.
    by = "Library" if "Library" in large.seconds else "Command"
    growth = (large.seconds[by] - small.seconds[by]) / further
    return [*times, duration(growth) if growth > 0 else "none", f"{small.gigabytes:.2f}, {large.gigabytes:.2f}"]


def _warm_up(desk: Desk, study: Path, models: dict[str, Path]) -> None:
    for name in library.__all__:
        getattr(library, name)
    desk.open_study(study)
    desk.session.predictions.choose(models["radioformer"])
    for button in (desk.window.open("Predict").classify, desk.window.panel.classifyAll):
        desk.click(button)
        desk.settle()
    desk.session.closeStudy()
