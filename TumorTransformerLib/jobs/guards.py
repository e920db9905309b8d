"""Checks that several jobs share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError, Problem

LOCK = ".lock"


def nothing_usable(problems: Sequence[Problem], listed_in: Path | None) -> InputError:
    reasons = [f"\n  {problem}" for problem in problems if problem.effect == "set aside"]
    remedy = f"\nAll problems are in {listed_in}." if listed_in else "\nThe study is unchanged."
    return InputError("No case is usable." + "".join(reasons[:5]), remedy if reasons else "The table has no rows.")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Two jobs writing one folder would mix their results. A killed job's lock lapses by itself."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(f"Another job is writing to {folder}.", "Wait for it, or choose another folder.") from error
    try:
        yield
    finally:
        lock.release()
