"""The referee's queue: each case that the readers did not settle, with their answers."""

from collections.abc import Callable

import qt

from TumorTransformerLib.reading.consensus import Consensus, Verdict
from TumorTransformerLib.reading.pack import Box
from TumorTransformerLib.reading.rounds import Round
from TumorTransformerLib.reading.rules import FINDINGS

from . import controls
from .answerDesk import AnswerDesk
from .session import Session
from .viewer import Viewer


class RefereeDesk(AnswerDesk):
    def __init__(self, session: Session, viewer: Viewer, annotation: Round, stop: Callable[[], None]) -> None:
        self.consensus = Consensus(annotation)
        super().__init__(session, viewer, annotation.pack, stop)
        self.withWaiting = qt.QCheckBox("Also cases that still wait for readers")
        controls.on(self.withWaiting, "clicked()", session.guarded(self._then(self._makeQueue)))
        self.withPathology = controls.on(qt.QCheckBox("Show the pathology"), "clicked()", session.changed)
        self.votes = controls.table(["Reader", "Category", "Findings"], 160)
        self.votes.toolTip = controls.tooltip("Click a reader to start from that reader's box.")
        controls.on(self.votes, "itemSelectionChanged()", session.guarded(self._onVote))
        self.lay(self.votes, self.pad, self.withPathology, self.withWaiting)
        self._makeQueue()

    @property
    def verdict(self) -> Verdict | None:
        return self.consensus.verdicts[self.queue[self._position]] if self._position < len(self.queue) else None

    def step(self, by: int) -> None:
        self._goTo(min(max(self._position + by, 0), len(self.queue)))

    def choose(self, category: str) -> None:
        self.consensus.decide(self.queue[self._position], category, self._box)
        self._goTo(self._firstOpen())

    def keepBox(self, box: Box | None) -> None:
        self._box = box
        if box and self.verdict and self.verdict.category:
            self.consensus.decide(self.verdict.code, self.verdict.category, box)

    def redraw(self) -> None:
        verdict, left = self.verdict, sum(not self.consensus.verdicts[code].category for code in self.queue)
        self.heading.text = "Referee" + f", case {self._position + 1} of {len(self.queue)}" * bool(verdict)
        self.status.text = f"Still to decide: {left}."
        self.votes.visible = bool(verdict)
        if verdict is None:
            self.showNothing()
            return
        if self.withPathology.checked:
            self.status.text += f" Pathology: {self.consensus.round.items[verdict.code].pathology or 'not known'}."
        rows = [
            [reader, vote.category, ", ".join(each.title for name, each in FINDINGS.items() if name in vote.findings)]
            for reader, vote in verdict.votes.items()
        ]
        controls.fillTable(self.votes, rows)
        self.showCase(verdict.code, verdict.category, self._box)

    def _makeQueue(self) -> None:
        """Decided cases stay in it, so that the referee can go back to them."""
        wanted = ("referee", "disputed", *["waiting"] * self.withWaiting.checked)
        self.queue = [code for code, verdict in self.consensus.verdicts.items() if verdict.status in wanted]
        self._goTo(self._firstOpen())

    def _firstOpen(self) -> int:
        verdicts = self.consensus.verdicts
        return next((at for at, code in enumerate(self.queue) if not verdicts[code].category), len(self.queue))

    def _goTo(self, position: int) -> None:
        self._position = position
        self._box = self.verdict.box if self.verdict else None
        self.editor.remove()
        with controls.quiet(self.votes):
            self.votes.clearSelection()

    def _onVote(self) -> None:
        if self.verdict and self.pack.boxes and self.votes.currentRow() >= 0:
            self.keepBox(list(self.verdict.votes.values())[self.votes.currentRow()].box)
            self.showBox(self._box)
