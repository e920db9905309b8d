"""What a section of the benchmark finds, and its place in the docs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    least: float | None = None
    most: float | None = None
    unit: str = "x"

    @property
    def holds(self) -> bool:
        return self.measured <= self.most if self.least is None else self.measured >= self.least

    @property
    def row(self) -> list[str]:
        aim = f"at most {self.most:g}" if self.least is None else f"at least {self.least:g}"
        return [self.name, aim + self.unit, figure(self.measured) + self.unit, "yes" if self.holds else "**no**"]


@dataclass(frozen=True)
class Race:
    """The same work done by us and by a peer, in seconds."""

    work: str
    ours: float
    peer: str
    theirs: float
    least: float | None = None
    """The ratio that is aimed at, if any."""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def row(self) -> list[str]:
        aim = ["", ""] if self.least is None else Target("", self.ratio, self.least).row[1::2]
        return [self.work, duration(self.ours), self.peer, duration(self.theirs), f"{figure(self.ratio)}x", *aim]


@dataclass(frozen=True)
class Result:
    markdown: str = ""
    targets: list[Target] = field(default_factory=list)
    races: list[Race] = field(default_factory=list)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Result":
        targets, races = [Target(**each) for each in content["targets"]], [Race(**each) for each in content["races"]]
        return cls(content["markdown"], targets, races)


def figure(value: float) -> str:
    """Three digits, or all those before the point."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.{(seconds < 0.01) + (seconds < 0.001)}f} ms"
    if seconds >= 7200:
        return f"{seconds / 3600:.0f} h"
    return f"{seconds:.{0 if seconds >= 100 else 1}f} s"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def placed(page: str, name: str, markdown: str) -> str:
    """The page, with this text between the comments `<!-- name -->` and `<!-- end -->`."""
    page, count = re.subn(
        f"(<!-- {name} -->\n).*?(<!-- end -->)", lambda m: f"{m[1]}{markdown}\n{m[2]}", page, flags=re.S
    )
    if count != 1:
        raise ValueError(f"The page has {count} places for {name}, and needs one.")
    return page
