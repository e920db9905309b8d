"""What went wrong, in words that a user can act on."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Literal

Effect = Literal["set aside", "review", "note"]


class InputError(ValueError):
    """Input that the user can correct. Shown verbatim, without a traceback."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)
        self.problem = problem
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}"

    def about(self, case: str) -> "Problem":
        return Problem(case, self.problem, self.remedy, "set aside")


@dataclass(frozen=True)
class Problem:
    """One row of problems.csv. Only `set aside` keeps the case out of the results."""

    case: str
    problem: str
    remedy: str
    effect: Effect

    def __str__(self) -> str:
        return f"{self.case} ({self.effect}): {self.problem} {self.remedy}"


def listing(names: Iterable[object], most: int = 12, total: int | None = None) -> str:
    """Join names for a message, cutting a long one short. With their `total`, the rest are never looked at."""
    remaining = iter(names)
    shown = ", ".join(map(str, islice(remaining, most)))
    more = sum(1 for _ in remaining) if total is None else total - most
    return f"{shown} and {more} more" if more > 0 else shown
