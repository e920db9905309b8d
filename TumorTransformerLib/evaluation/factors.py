"""What is known of each case besides its images, for finding confounders and for subgroups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..imaging.geometry import Grid
from ..study.cases import given, usual_spellings
from ..study.prepared import Prepared, PreparedCase
from ..study.tables import parse_number

UNKNOWN = "not given"
_MOST_NUMBERED_LEVELS = 6
_ACQUISITION = re.compile(
    r"\bsite|cent(re|er)|hospital|institut|clinic\b|scanner|manufacturer|vendor|device|machine|station"
    r"|field.?strength|tesla|protocol|probe|transducer|\bcoil|\bsource\b|dataset",
)
# Identifiers and dates say nothing as groups, and must stay out of a page that gets passed on.
_PRIVATE = re.compile(
    r"^(lesion|exam|pixel mm)$|\b(id|uid|mrn|dob|path|file|filename)\b|(patient|sur|^)\s?name|date\b|birth|accession"
)


@dataclass(frozen=True)
class Factor:
    name: str
    values: np.ndarray
    """For each case: text, or a number that is NaN where unknown."""
    of_acquisition: bool
    """It says how the case was scanned or marked, and so should not tell its label."""

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind == "f"


def factors_of(prepared: Prepared, cases: Sequence[PreparedCase]) -> list[Factor]:
    """Only those that differ between the cases."""
    grids = [Grid.from_json(case.findings.reference_grid) for case in cases]
    spacings = np.sort([grid.spacing_mm for grid in grids], axis=1).round(3)
    flat = np.array([min(grid.shape) == 1 for grid in grids])
    # A picture's grid is one unit a pixel, whatever its true size.
    widths = np.where(flat & (spacings[:, 0] == 1), np.nan, spacings[:, 0])
    widths = np.array([case.pixel_mm or width for case, width in zip(cases, widths, strict=True)])
    factors = [
        Factor("pixel size" if flat.all() else "voxel size", widths, True),
        Factor("slice spacing", np.where(flat, np.nan, spacings[:, 2]), True),
        Factor("kind of lesion mark", np.array([case.mark or UNKNOWN for case in cases]), True),
    ]
    for name in prepared.sequences:
        missing = np.array([name not in case.findings.statistics for case in cases])
        factors.append(Factor(f"missing {name}", np.where(missing, "missing", "present"), True))
    rows = [prepared.source.columns[case.id] for case in cases] if prepared.source else []
    for column in dict.fromkeys(column for row in rows for column in row):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\-.]", " ", column).casefold()
        of_acquisition = bool(_ACQUISITION.search(words))
        if of_acquisition or not _PRIVATE.search(words):
            cells = [given(row.get(column, "")) for row in rows]
            factors.append(Factor(column, _values(cells, may_measure=not of_acquisition), of_acquisition))
    return [f for f in factors if len(np.unique(f.values[np.isfinite(f.values)] if f.is_numeric else f.values)) > 1]


def _values(cells: list[str], may_measure: bool) -> np.ndarray:
    numbers = {cell: parse_number(cell) for cell in set(cells) - {""}}
    if may_measure and len(numbers) > _MOST_NUMBERED_LEVELS and None not in numbers.values():
        return np.array([numbers.get(cell, np.nan) for cell in cells], float)
    spelling = usual_spellings(cells)
    return np.array([spelling[cell] or UNKNOWN for cell in cells])
