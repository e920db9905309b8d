"""How jobs tell their caller what they are doing."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker holds a case's whole volumes in memory.
MOST_WORKERS = 8


@dataclass(frozen=True)
class Step:
    """Where a stage of a job stands."""

    stage: str
    done: int
    total: int
    seconds_left: float | None
    detail: str = ""


Listener = Callable[[Step | str], None]
"""Receives steps, and sentences meant for the user. An exception raised in it stops the job."""


def silent(event: Step | str) -> None:
    """The listener of a caller who wants no progress."""


def describe_seconds(seconds: float) -> str:
    """No more exact than an estimate is."""
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"about {round(seconds / length)} {unit}"
    return f"about {max(5, 5 * round(seconds / 5))} seconds"


class Stage:
    """Counts work, and estimates the time left from the work done since it began."""

    def __init__(self, listener: Listener, name: str, total: int) -> None:
        self._listener, self._name, self._total = listener, name, total
        self._done = self._skipped = 0
        self._start = time.monotonic()
        listener(Step(name, 0, total, None))

    def skip(self, count: int) -> None:
        """Count work that an earlier run finished."""
        self._done += count
        self._skipped += count

    def expect(self, left: int) -> None:
        self._total = self._done + left

    def advance(self, detail: str = "") -> None:
        self._done += 1
        seconds_each = (time.monotonic() - self._start) / (self._done - self._skipped)
        left = seconds_each * (self._total - self._done)
        self._listener(Step(self._name, self._done, self._total, left, detail))


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item], listener: Listener, name: str) -> list[Result]:
    """Map in threads, in order. Decompression, resampling and FFTs all release the GIL."""
    if not items:
        return []
    stage = Stage(listener, name, len(items))
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_WORKERS))
    try:
        results = []
        # BLAS's own threads would spin beside these, for two thirds as much processor time again.
        with _blas().limit(limits=1):
            for result in pool.map(work, items):
                results.append(result)
                stage.advance()
        return results
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController  # the panels import this module, and Slicer lacks it

    return ThreadpoolController().select(user_api="blas")
