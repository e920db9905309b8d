"""Progress and results on a terminal, or as plain lines in a log."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from ..errors import Problem
from ..progress import Listener, Step

if TYPE_CHECKING:
    from ..evaluation.comparison import Comparison
    from ..evaluation.report import Run

_MOST_PROBLEMS_SHOWN = 15
_SECONDS_BETWEEN_LINES = 10.0


@contextmanager
def progress() -> Iterator[Listener]:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (
        TextColumn("{task.description}"),
        BarColumn(20),
        TaskProgressColumn(),
        TextColumn("{task.fields[note]}"),
    )
    tasks: dict[str, TaskID] = {}
    printed, printed_at = "", 0.0

    def show(event: Step | str) -> None:
        nonlocal printed, printed_at
        if isinstance(event, str):
            console.print(event)
        elif console.is_terminal:
            if event.stage not in tasks:
                tasks[event.stage] = bars.add_task(event.stage, note="")
            bars.update(tasks[event.stage], total=event.total, completed=event.done, note=_note(event))
        elif event.done in (0, event.total) or time.monotonic() - printed_at > _SECONDS_BETWEEN_LINES:
            # A job may wait in a queue for hours.
            if (line := f"{event.stage}: {event.done}/{event.total} {_note(event)}".rstrip()) != printed:
                console.print(printed := line)
            printed_at = time.monotonic()

    bars = Progress(*columns, console=console, redirect_stdout=False, refresh_per_second=4)
    if not console.is_terminal:
        yield show
        return
    with bars:
        yield show


def print_problems(problems: Sequence[Problem], listed_in: Path) -> None:
    worst_first = sorted(problems, key=lambda problem: ("set aside", "review", "note").index(problem.effect))
    for problem in worst_first[:_MOST_PROBLEMS_SHOWN]:
        print(problem, file=sys.stderr)
    if problems:
        print(f"Problems: {len(problems)}, listed in {listed_in / 'problems.csv'}", file=sys.stderr)


def print_run(run: "Run") -> None:
    print_problems(run.problems, run.folder)
    columns = {
        "saved model": run.metrics,
        "network alone": run.network,
        "measurements alone": run.measurements,
    }
    print(f"\n{'':10}" + "".join(f"{title:24}" for title in columns).rstrip())
    for metric in ("auc", "f1", "kappa", "accuracy"):
        print(f"{metric:10}" + "".join(f"{column[metric]!s:24}" for column in columns.values()).rstrip())
    print(f"\n{run.verdict}\nReport: {run.report}\nModel: {run.model}")


def print_comparison(comparison: "Comparison") -> None:
    width = max(map(len, comparison.metrics)) + 2
    print(f"\n{'':{width}}{'auc':24}less the first")
    for name, metrics in comparison.metrics.items():
        print(f"{name:{width}}{metrics['auc']!s:24}{comparison.differences.get(name, {}).get('auc', '')}".rstrip())
    print(f"\n{comparison.verdict}\nReport: {comparison.report}")


def _note(step: Step) -> str:
    if step.seconds_left is None or step.done == step.total:
        return step.detail * (step.done < step.total)
    return f"{timedelta(seconds=round(step.seconds_left))} left{', ' * bool(step.detail)}{step.detail}"
