"""Clocks for calls and for commands."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

# A process's peak memory counts what its parent held when it started, so a bare interpreter stands between.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(json.dumps([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    """At the peak."""


def timed_python(*arguments: object) -> Cost:
    """In a fresh interpreter. Linux and macOS only."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise RuntimeError(finished.stderr)
    taken, peak = json.loads(finished.stdout)
    return Cost(taken, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)


def timed_command(*arguments: object) -> Cost:
    return timed_python("-m", "TumorTransformerLib.cli", *arguments)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def medians(work: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Taken in turns, so that a slow spell of the machine falls on all alike."""
    times = [[seconds(action) for action in work.values()] for _ in range(rounds)]
    return dict(zip(work, map(statistics.median, zip(*times, strict=True)), strict=True))
