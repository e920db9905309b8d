"""A report as sections. Each becomes a part of one offline page, a CSV table and an SVG figure."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2

from ..evaluation.metrics import Estimate
from ..files import write_bytes
from ..study.tables import write_table

PAGE = "report.html"
Row = dict[str, object]


class PValue(float):
    """Shown with three decimals, and never as nought."""


@dataclass(frozen=True)
class Section:
    name: str
    """Of its files."""
    title: str
    rows: list[Row]
    note: str = ""
    figure: bytes | None = None


@dataclass(frozen=True)
class Page:
    title: str
    verdict: str
    facts: list[str]
    cautions: list[str]
    sections: list[Section]

    def write(self, folder: Path) -> None:
        sections = [section for section in self.sections if section.rows]
        for section in sections:
            write_rows(folder / f"{section.name}.csv", section.rows)
            if section.figure:
                write_bytes(folder / f"{section.name}.svg", section.figure)
        template = files(__package__).joinpath(PAGE).read_text("utf-8")
        text = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
            page=self, sections=sections, shown=shown, encoded=lambda figure: base64.b64encode(figure).decode()
        )
        write_bytes(folder / PAGE, text.encode())


def shown(value: object) -> str:
    if isinstance(value, PValue):
        return "< 0.001" if value < 0.001 else f"{value:.3f}"
    if isinstance(value, Estimate) and value.value is not None:
        # Three decimals: a change of 0.004 to 0.02 must not read as one that starts at nought.
        return f"{value.value:.3f}" + ("" if value.low is None else f" ({value.low:.3f} to {value.high:.3f})")
    if value is None or isinstance(value, Estimate):
        return "\N{EN DASH}"
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """In full precision, with an interval's ends in columns of their own."""
    flat = [dict(_cells(row)) for row in rows]
    write_table(path, list(dict.fromkeys(column for row in flat for column in row)), flat)


def _cells(row: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for column, value in row.items():
        parts = (
            {"": value.value, " low": value.low, " high": value.high} if isinstance(value, Estimate) else {"": value}
        )
        yield from ((column + ending, "" if part is None else part) for ending, part in parts.items())
