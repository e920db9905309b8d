"""Which predictions a study has shown, and what its cases were then, so that later edits cannot go unnoticed.

Comparing states catches every edit alike: in a panel, by hand in cohort.csv, or by importing again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from ..files import digest, read_versioned_json, write_json

FORMAT = 1
HISTORY = "history"
HASHED = ("scans", "lesion mark", "alignment")
"""The parts of a case's state that are hashes. The others are cells of the cohort table."""

State = dict[str, str]


@dataclass(frozen=True)
class Showing:
    job: str
    title: str
    model: str
    """Tells one trained model from another."""
    classes: list[str]
    states: dict[str, State]
    """By case. For `predict` only the cases that it showed, else all usable ones."""
    probabilities: dict[str, list[float]]
    metrics: dict[str, list[float | None]]
    """Each with its interval. Empty for `predict`."""
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="microseconds"))

    @property
    def moment(self) -> str:
        return f"{self.time[:16].replace('T', ' ')} UTC"

    def record(self, study: Path) -> None:
        """Showing the same again leaves the first record as it is."""
        path = study / HISTORY / f"{digest(self.job, self.model, self.states)}.json"
        if not path.is_file():
            write_json(path, {"format": FORMAT, **asdict(self)})

    def is_outdated(self, now: Mapping[str, State]) -> bool:
        return bool(late_edits([self], now))


@dataclass(frozen=True)
class LateEdit:
    case: str
    change: str
    after: str
    """The predictions that had been shown."""


def read_history(study: Path) -> list[Showing]:
    """Earliest first."""
    showings = (Showing(**read_versioned_json(path, FORMAT)) for path in (study / HISTORY).glob("[!.]*.json"))
    return sorted(showings, key=lambda showing: showing.time)


def late_edits(showings: Sequence[Showing], now: Mapping[str, State]) -> list[LateEdit]:
    edits: dict[tuple[str, str], LateEdit] = {}
    for showing in showings:
        after = f"{showing.job} with {showing.title}, {showing.moment}"
        changes = [(case, change) for case, then in showing.states.items() for change in _changes(then, now.get(case))]
        if showing.job != "predict":
            changes += [(case, "added") for case in now if case not in showing.states]
        for case, change in changes:
            edits.setdefault((case, change), LateEdit(case, change, after))
    return list(edits.values())


def _changes(then: State, now: State | None) -> list[str]:
    if now is None:
        return ["excluded"]
    # The report gets passed on, so a patient's ID is not spelt out.
    # Once a case's scans are gone, its hashes are unknown rather than changed.
    return [
        f"{part} changed" if part in (*HASHED, "patient") else f"{part} changed from '{then[part]}' to '{now[part]}'"
        for part in then
        if now.get(part, then[part]) != then[part]
    ]
