"""Agreement in a table from elsewhere: a row per case, its ID first, and a column per reader."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError, listing
from ..evaluation.metrics import Estimate
from ..files import PathLike
from ..study.cases import given, text_key
from ..study.ordered_categories import category_key
from ..study.tables import Table, column_key, parse_number, read_table
from .intervals import over_patients
from .kappa import Pair, fleiss, pairs_of
from .scales import Scale

MOST_READERS = 100


@dataclass(frozen=True)
class Agreement:
    categories: list[str]
    ordered: bool
    cases: int
    """Those with two ratings or more."""
    ratings: dict[str, int]
    """How many each reader gave."""
    fleiss_kappa: Estimate
    pairs: list[Pair]

    def to_json(self) -> dict[str, object]:
        def plain(**estimates: Estimate) -> dict[str, object]:
            intervals = {name: [each.low, each.high] for name, each in estimates.items()}
            return {name: each.value for name, each in estimates.items()} | {"intervals": intervals}

        pairs = [
            {"readers": p.readers, "cases": p.cases, **plain(kappa=p.kappa, linear=p.linear, quadratic=p.quadratic)}
            for p in self.pairs
        ]
        facts = {"categories": self.categories, "ordered": self.ordered, "cases": self.cases, "ratings": self.ratings}
        return {**plain(fleiss_kappa=self.fleiss_kappa), **facts, "pairs": pairs}


def agreement(
    ratings: PathLike, *, order: Sequence[str] | None = None, readers: Sequence[str] | None = None
) -> Agreement:
    """Fleiss's kappa, and Cohen's for each pair. An empty cell is an unread case, and is left out."""
    table = read_table(Path(ratings), lambda row: sum(map(bool, row)) >= 3)
    names = _reader_columns(table, readers)
    _require_one_row_a_case(table)
    texts = {row[name] for row in table.rows for name in names}
    # A dash is an empty cell, unless there is a plus for it to be the opposite of.
    rated = {text for text in texts if given(text) and (text.strip("-\N{EN DASH}\N{EM DASH}") or "+" in texts)}
    rated |= {text for text in texts if text_key(text) in map(text_key, order or ())}
    cells = [row[name] for row in table.rows for name in names if row[name] in rated]
    scale = Scale.given(order, True) if order else Scale.found_in(cells)
    number_of = {text: scale.number_of(text) for text in rated}
    numbers = np.array([[number_of.get(row[name], -1) for row in table.rows] for name in names], int)
    if order:
        strays = {text for text in rated if number_of[text] < 0}
        _refuse(table, names, strays, f"which is not among {listing(order)}", "Correct it, or add it to --order.")
    if not ((numbers >= 0).sum(axis=0) >= 2).any():
        raise InputError(f"No case in {table.path} has two ratings.", "Give a row per case and a column per reader.")
    if not readers:
        _require_shared_categories(table, names, numbers)
    if not scale.ordered:
        remedy = "Correct it, empty it, or list all categories with --order."
        _refuse(table, names, _off_the_scale(cells), "which has no place among the other ratings", remedy)
    return agreement_of(names, numbers, np.arange(len(table.rows)), scale)


def agreement_of(readers: Sequence[str], ratings: np.ndarray, patients: np.ndarray, scale: Scale) -> Agreement:
    """`ratings` has a row per reader, of category numbers, with -1 for an unread case."""
    count = len(scale.categories)
    return Agreement(
        scale.categories,
        scale.ordered,
        int(((ratings >= 0).sum(axis=0) >= 2).sum()),
        dict(zip(readers, (ratings >= 0).sum(axis=1).tolist(), strict=True)),
        over_patients(fleiss(ratings, patients, count)).skewed_estimate(),
        pairs_of(readers, ratings, patients, count, scale.ordered),
    )


def _reader_columns(table: Table, readers: Sequence[str] | None) -> list[str]:
    columns = {column_key(name): name for name in table.columns[1:]}
    if absent := [name for name in readers or () if column_key(name) not in columns]:
        raise InputError(f"{table.path} has no column {listing(absent)}.", f"Choose from {listing(columns.values())}.")
    names = list(dict.fromkeys(columns[column_key(name)] for name in readers)) if readers else table.columns[1:]
    if not 2 <= len(names) <= MOST_READERS:
        raise InputError(
            f"{table.path} has {len(names)} columns of ratings ({listing(names, 4)}); it takes 2 to {MOST_READERS}.",
            "Give a row per case: its ID first, then a column per reader, each with a heading.",
        )
    if parse_number(table.columns[0]) is not None:
        raise InputError(f"{table.path} starts with a case, not with headings.", "Add a row that names the readers.")
    return names


def _require_one_row_a_case(table: Table) -> None:
    first: dict[str, int] = {}
    for row, line in zip(table.rows, table.lines, strict=True):
        case = row[table.columns[0]]
        if not case or text_key(case) in ("total", "sum", "mean", "average"):
            raise InputError(f"Line {line} of {table.path} has no case ID.", "Fill it in, or remove the row.")
        if first.setdefault(case, line) != line:
            raise InputError(
                f"Lines {first[case]} and {line} of {table.path} both have '{case}' as {table.columns[0]}.",
                "Give a row per case: its ID first, under a heading, then a column per reader.",
            )


def _require_shared_categories(table: Table, names: Sequence[str], numbers: np.ndarray) -> None:
    """Notes, ages and diagnoses stand beside ratings in many tables, and would pass for a reader who never agrees."""
    used = [set(row[row >= 0].tolist()) for row in numbers]
    users = Counter(category for own in used for category in own)
    for name, row in zip(names, numbers, strict=True):
        own = row[row >= 0].tolist()
        if len(names) > 2 and sum(users[category] == 1 for category in own) > 0.75 * len(own):
            raise InputError(
                f"Most of column {name} of {table.path} is in no other column.",
                "Name the readers' columns with --readers.",
            )


def _off_the_scale(cells: Sequence[str]) -> set[str]:
    """What keeps a table of mostly numbers or BI-RADS categories from ordering itself."""
    keys = {text: category_key(text) for text in set(cells)}
    split = {text for text, key in keys.items() if key in ("4a", "4b", "4c")}
    numbers = {text for text, key in keys.items() if parse_number(key) is not None}
    if 2 * sum(text in numbers or text in split for text in cells) <= len(cells):
        return set()
    fitting = split | {text for text in numbers if not split or keys[text] in ("1", "2", "3", "5", "6")}
    return keys.keys() - fitting


def _refuse(table: Table, names: Sequence[str], texts: set[str], why: str, remedy: str) -> None:
    for row, line in zip(table.rows, table.lines, strict=True):
        if name := next((name for name in names if row[name] in texts), None):
            raise InputError(f"Line {line} of {table.path} has '{row[name]}' under {name}, {why}.", remedy)
