"""Annotation: readers draw and grade each case blind, and a referee settles what they do not."""

from pathlib import Path
from typing import Any

import qt

from TumorTransformerLib.reading.consensus import SETTLED_BY, Consensus
from TumorTransformerLib.reading.rounds import Round
from TumorTransformerLib.study.ordered_categories import BIRADS

from . import controls, desktop
from .refereeDesk import RefereeDesk
from .roundPanel import RoundPanel
from .session import Session
from .viewer import Viewer


class AnnotationPanel(RoundPanel):
    title, kind = "Annotation", "annotation"

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(session, viewer)
        self.categories.text = ", ".join(BIRADS)
        self.referee = self.button("Referee's queue", self._beginRefereeing)
        self.agree = self.button("Make the agreed study…", self._agree, "In a new, empty folder. It is ready to train.")
        self.keepMasks = qt.QCheckBox("In it, keep the study's masks instead of the agreed boxes")
        self.running.layout().addRow(controls.row(self.referee, self.agree))
        self.running.layout().addRow(self.keepMasks)

    def setupRows(self) -> list[Any]:
        self.majority, self.boxes = controls.number(0, 100, 0), qt.QCheckBox("Readers draw a box")
        self.majority.specialValueText, self.boxes.checked = "Four fifths of the readers", True
        return [("Majority", self.majority), ("", self.boxes)]

    def setupJob(self) -> tuple[str, dict[str, Any]]:
        return "planning.plan_annotation", {"majority": self.majority.value or None, "boxes": self.boxes.checked}

    def describe(self, opened: Round) -> list[str]:
        counts = Consensus(opened).counts()
        return [*super().describe(opened), "", *(f"{SETTLED_BY[status]}: {n}" for status, n in counts.items() if n)]

    def _beginRefereeing(self) -> None:
        if self.round:
            self.sitAt(RefereeDesk(self.session, self.viewer, self.round, self.stop))

    def _agree(self) -> None:
        assert self.round
        if folder := desktop.chooseFolder("A new, empty folder for the agreed study", str(self.round.folder)):
            # A study that has moved since is found by opening it first.
            study = None if Path(self.round.study).is_dir() else self.session.folder
            arguments = {"out": folder, "study": study, "keep_masks": self.keepMasks.checked}
            self.submit("collecting.agreed_study", "Making the agreed study", self._onAgreed, **arguments)

    def _onAgreed(self, study: dict[str, Any]) -> None:
        self.session.openStudy(study["folder"])
        self.session.say(f"The agreed study is open. Cases: {len(study['cases'])}. Left out: {len(study['problems'])}.")
