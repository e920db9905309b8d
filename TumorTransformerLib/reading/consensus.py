"""From readers' annotations to one answer a case: by majority, or else by the referee."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .answers import Answer, Sheet, now
from .pack import Box
from .rounds import Round

Status = Literal["unanimous", "majority", "referee", "disputed", "waiting"]
SETTLED_BY: dict[Status, str] = {
    "unanimous": "All readers agreed",
    "majority": "Settled by the majority",
    "referee": "Settled by the referee",
    "disputed": "Waiting for the referee",
    "waiting": "Waiting for readers",
}

ANNOTATORS = "annotated_by"
"""The column in which an agreed study names those who made its labels."""


@dataclass(frozen=True)
class Verdict:
    code: str
    status: Status
    """`disputed` cases are the referee's queue. `waiting` ones can still reach a majority."""
    votes: dict[str, Answer]  # by reader
    category: str = ""
    box: Box | None = None
    """For an open case, the readers' middle box, from which the referee starts."""


def default_majority(readers: int) -> int:
    """4:1 or better."""
    return -(-4 * readers // 5)


class Consensus:
    """The answers as they stood when this was made."""

    def __init__(self, annotation: Round) -> None:
        self.round, pack = annotation, annotation.pack
        votes = {reader: Sheet.all_of(pack, reader)[0].given for reader in pack.readers}
        self._decisions = Sheet(pack, annotation.folder / "referee", list(annotation.items))
        self.verdicts = {
            code: self._verdict(code, {reader: own[code] for reader, own in votes.items() if code in own})
            for code in annotation.items
        }

    def counts(self) -> dict[Status, int]:
        found = Counter(verdict.status for verdict in self.verdicts.values())
        return {status: found[status] for status in SETTLED_BY}

    def decide(self, code: str, category: str, box: Box | None) -> None:
        """The referee's word, which stands whatever votes come later."""
        earlier = self._decisions.answers.get(code, Answer())
        answer = replace(earlier, category=category, box=box, saved_at=[*earlier.saved_at, now().isoformat()])
        answer.check(self.round.pack)
        self._decisions.put(code, answer)
        self.verdicts[code] = self._verdict(code, self.verdicts[code].votes)

    def _verdict(self, code: str, votes: dict[str, Answer]) -> Verdict:
        if decision := self._decisions.answers.get(code):
            return Verdict(code, "referee", votes, decision.category, decision.box)
        pack, needed = self.round.pack, self.round.majority
        category, count = max(
            Counter(vote.category for vote in votes.values()).items(), key=lambda pair: pair[1], default=("", 0)
        )
        box, on_it = _middle_box([vote.box for vote in votes.values() if vote.box])
        support = min(count, on_it) if pack.boxes else count
        if support >= needed:
            return Verdict(code, "unanimous" if count == len(pack.readers) else "majority", votes, category, box)
        to_come = len(pack.readers) - len(votes)
        return Verdict(code, "waiting" if support + to_come >= needed else "disputed", votes, box=box)


def _middle_box(boxes: list[Box]) -> tuple[Box | None, int]:
    """The median of the largest group of boxes on one lesion, and its size. Such boxes hold each other's centres."""
    if not boxes:
        return None, 0
    corners = np.array(boxes)
    centres = (corners[:, :3] + corners[:, 3:]) / 2
    holds = ((corners[:, None, :3] <= centres) & (centres <= corners[:, None, 3:])).all(axis=2)
    together = holds & holds.T
    group = together[together.sum(axis=1).argmax()]
    return np.median(corners[group], axis=0).tolist(), int(group.sum())
