"""An import keeps what the user has changed in cohort.csv since the last one, by hand or in Slicer."""

from dataclasses import replace

from ..errors import Problem, listing
from .sources import Row
from .store import COHORT, Study, cases_from_rows
from .tables import read_table

IMPORTED = "cohort-imported.csv"
"""The cohort table as the last import found it in the source."""


def with_edits(fresh: Study) -> tuple[Study, int]:
    """Also returns how many cases had edits. Where the source has changed the same cell, the source wins."""
    folder = fresh.folder
    if not ((folder / IMPORTED).is_file() and (folder / COHORT).is_file()):
        return fresh, 0
    before, edited = (read_table(folder / name).rows for name in (IMPORTED, COHORT))
    imported, current = ({row.get("case", ""): row for row in rows} for rows in (before, edited))
    rows = {case.id: case.to_row(folder) for case in fresh.cases}
    problems, count = [], 0
    for case in [case for case in rows if case in imported and case not in current]:
        del rows[case]
        problems.append(
            Problem(case, f"It was removed from {COHORT}.", f"Copy its row back from {IMPORTED}.", "set aside")
        )
        count += 1
    for case, row in current.items():
        if case not in imported and case not in rows:
            rows[case] = row
            count += 1
        elif case in rows and (changes := _differences(row, old := imported.get(case, {}))):
            clashes = _differences(rows[case], old).keys() & _differences(rows[case], row).keys() & changes.keys()
            rows[case] |= {column: cell for column, cell in changes.items() if column not in clashes}
            count += 1
            if clashes:
                problem = f"Its {listing(sorted(clashes))} changed both in the source and in {COHORT}."
                problems.append(Problem(case, problem, "The source was followed. Check that this is right.", "review"))
    if not count:
        return fresh, 0
    cases, refused = cases_from_rows(list(rows.values()), range(2, len(rows) + 2), fresh.sequences, folder)
    return replace(fresh, cases=cases, problems=fresh.problems + problems + refused), count


def _differences(row: Row, other: Row) -> Row:
    return {column: row.get(column, "") for column in other | row if row.get(column, "") != other.get(column, "")}
