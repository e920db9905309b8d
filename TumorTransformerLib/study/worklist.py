"""A study at a glance: a row per case, to sort and filter. Needs only what Slicer bundles."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..imaging.scaling import natural_order
from .cases import label_key, text_key
from .results import Result
from .store import PROBLEMS, Study
from .tables import read_table

REGISTRATION = "registration.csv"
CONFIDENT = 0.8
_STATUSES = ("set aside", "review", "not aligned", "ready")


@dataclass(frozen=True)
class Entry:
    case: str
    label: str = ""
    status: str = "set aside"
    predicted: str = ""
    probability: float = 0.0
    problems: str = ""
    doubtful: bool = False
    marked: bool = True

    @property
    def is_mistake(self) -> bool:
        return bool(self.label and self.predicted) and label_key(self.label) != label_key(self.predicted)


FILTERS: dict[str, Callable[[Entry], bool]] = {
    "All cases": lambda entry: True,
    "With problems": lambda entry: bool(entry.problems),
    "Doubtful alignments": lambda entry: entry.doubtful,
    "Mistakes": lambda entry: entry.is_mistake,
    "Confident mistakes": lambda entry: entry.is_mistake and entry.probability >= CONFIDENT,
    "Without a label": lambda entry: not entry.label,
    "Without a lesion mark": lambda entry: not entry.marked,
}
ORDERS: dict[str, Callable[[Entry], Any]] = {
    "Case": lambda entry: natural_order(entry.case),
    "Label": lambda entry: natural_order(entry.label),
    "Status": lambda entry: _STATUSES.index(entry.status),
    "Prediction": lambda entry: (natural_order(entry.predicted), entry.probability),
    "Problems": lambda entry: (not entry.problems, entry.problems),
}


def rows_in(path: Path) -> list[dict[str, str]]:
    """One of our own tables, which may not have been written yet."""
    return read_table(path).rows if path.is_file() else []


def worklist(study: Study, results: Mapping[str, Result]) -> list[Entry]:
    """Cases that were set aside at import are listed too."""
    effects: dict[str, dict[str, str]] = defaultdict(dict)
    for row in [*map(vars, study.problems), *rows_in(study.folder / PROBLEMS)]:
        effects[row["case"]][f"{row['problem']} {row['remedy']}"] = row["effect"]
    pairs = defaultdict(set)
    for row in rows_in(study.folder / REGISTRATION):
        pairs[row["case"]].add(row["status"])
    entries = []
    for case in study.cases:
        problems, result = effects.pop(case.id, {}), results.get(case.id)
        waiting = study.has_geometry and len(case.scans) > 1 and not pairs[case.id]
        states = {*problems.values(), "not aligned" if waiting else "ready"}
        entries.append(
            Entry(
                case.id,
                case.label,
                next(status for status in _STATUSES if status in states),
                result.predicted if result else "",
                result.probabilities[result.predicted] if result else 0.0,
                " ".join(problems),
                "doubtful" in pairs[case.id],
                case.is_marked,
            )
        )
    return entries + [
        Entry(case_id, problems=" ".join(problems))
        for case_id, problems in effects.items()
        if "set aside" in problems.values()
    ]


def chosen(entries: Iterable[Entry], kind: str, text: str, order: str, descending: bool) -> list[Entry]:
    """`text` is looked for in the ID, the label and the problems."""
    wanted = text_key(text)
    kept = [
        e
        for e in entries
        if FILTERS[kind](e) and (not wanted or wanted in text_key(f"{e.case} {e.label} {e.problems}"))
    ]
    return sorted(kept, key=ORDERS[order], reverse=descending)
