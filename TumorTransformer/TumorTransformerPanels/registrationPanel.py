"""Registration: each pair before and after, and the user's say in it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import qt
from scipy.spatial.transform import Rotation

from TumorTransformerLib.imaging.display import PLANES, checkered
from TumorTransformerLib.imaging.geometry import IDENTITY, about
from TumorTransformerLib.study.edits import Decision, decide_alignment
from TumorTransformerLib.study.stamps import file_stamp
from TumorTransformerLib.study.worklist import REGISTRATION, rows_in

from . import controls, desktop
from .panel import Panel
from .session import Session
from .viewer import Focus, Layer, Pane, Viewer, lesionLayer, scanLayer
from .worker import Job

# Towards lower and higher LPS coordinates.
_DIRECTIONS = (("Right", "Left"), ("Anterior", "Posterior"), ("Inferior", "Superior"))
_TURNED_IN = ("Sagittal", "Coronal", "Axial")
_STEPS = ("0.5", "1", "2", "5", "10")
_COLUMNS = {
    "Sequence": "sequence",
    "Status": "status",
    "Score": "score",
    "Shift, mm": "shift_mm",
    "Turn, °": "turn_degrees",
}
_SETTLE_MILLISECONDS = 500


class RegistrationPanel(Panel):
    title, following = "Registration", "ROI"

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(session, viewer)
        self.alignAll = self.button("Align all cases", partial(session.align, None), primary=True)
        self.alignCase = self.button("Align this case", lambda: session.align(session.caseId))
        self.about = controls.label()
        self.pairs = controls.on(controls.table(list(_COLUMNS), 120), "itemSelectionChanged()", self._onPair)
        self.comparison = controls.choice(["Fade", "Checkerboard"], self.redraw)
        self.fade = controls.slider(50, self.redraw)
        self.accept = self.button("Accept", partial(self._decide, "accept"), "Keep this alignment as it stands.")
        self.reject = self.button("Reject", partial(self._decide, "reject"), "Leave this sequence out of this case.")
        self.reset = self.button("Automatic", partial(self._decide, "reset"), "Drop your changes, and align afresh.")
        self.load = self.button("From file…", self._load, "Use an ITK transform file.")
        self.stepSize = controls.choice(_STEPS)
        self.stepSize.currentIndex = 1
        self.nudges: dict[str, Any] = {}
        lines = []
        for axis, plane in enumerate(_TURNED_IN):
            for sign, name, arrow in zip((-1, 1), _DIRECTIONS[axis], "↺↻", strict=True):
                unit = sign * np.eye(3)[axis]
                self.nudges[name] = self.button(name, partial(self._nudge, unit, 0 * unit))
                turn = unit * (-1 if plane == "Sagittal" else 1)  # that view looks down its axis the other way
                self.nudges[plane + arrow] = self.button(f"{plane} {arrow}", partial(self._nudge, 0 * unit, turn))
            lines.append(controls.row(*(self.nudges[n] for n in (*_DIRECTIONS[axis], f"{plane}↺", f"{plane}↻"))))
        self.pairControls = controls.form(
            self.pairs,
            controls.row(self.comparison, self.fade, stretched=1),
            controls.row(self.accept, self.reject, self.reset, self.load),
            controls.section("Nudge by hand", ("Step, mm or degrees", self.stepSize), *lines, collapsed=False),
        )
        self.add(controls.row(self.alignAll, self.alignCase), self.about, self.pairControls)
        self.sequence = ""
        self._rows: list[list[str]] = []
        self._table: tuple[object, dict[tuple[str, str], dict[str, str]]] = (None, {})
        self._checkered: tuple[Any, Any] = (None, None)
        self._nudgedCase = ""
        self._settle = qt.QTimer(self.widget)
        self._settle.setSingleShot(True)
        controls.on(self._settle, "timeout()", session.guarded(self.save))

    def refresh(self) -> None:
        session, study, case = self.session, self.session.study, self.session.case
        reference = study.reference_of(case) if study and case else ""
        names = [name for name in case.scans if name != reference] if study and case and study.has_geometry else []
        self.alignAll.enabled = bool(study) and not session.cohort.runs("preparing.align")
        self.alignCase.enabled = self.pairControls.visible = bool(names)
        self.pairControls.enabled = session.view is not None
        self.about.text = (
            f"Each sequence is aligned to {reference} at the lesion. Good matches score about 0.2 or more."
            if names
            else "This case has nothing to align."
            if case
            else "Open a case first."
        )
        found = [self._pairs().get((session.caseId, n), {"sequence": n, "status": "not aligned"}) for n in names]
        if self.sequence not in names:
            self.sequence = next(
                (pair["sequence"] for pair in found if pair["status"] == "doubtful"), (names or [""])[0]
            )
        if (rows := [[pair.get(column, "") for column in _COLUMNS.values()] for pair in found]) != self._rows:
            self._rows = rows
            controls.fillTable(self.pairs, rows)
        if names:
            with controls.quiet(self.pairs):
                self.pairs.setCurrentCell(names.index(self.sequence), 0)

    def draw(self, view: Any) -> None:
        if self.sequence not in view.scans:
            super().draw(view)
            return
        after, isFade = scanLayer(view, self.sequence), self.comparison.currentText == "Fade"
        self.fade.enabled = isFade
        if not isFade:
            if self._checkered[0] is not after.volume:
                self._checkered = after.volume, checkered(after.volume, after.window)
            after = Layer(
                after.name, self._checkered[1], (1, 255), transform=after.transform, visibleFrom=1, smooth=False
            )
        before = replace(after, name=f"{after.name} before", transform=None)
        fixed, lesion, opacity = (
            scanLayer(view, view.reference),
            lesionLayer(view),
            self.fade.value / 100 if isFade else 1,
        )
        panes = [
            Pane(f"{title} {self.sequence}", fixed, plane, moving, opacity, lesion)
            for title, moving in (("Before:", before), ("After:", after))
            for plane in PLANES
        ]
        self.viewer.show(panes, Focus.onLesion(self.session.caseId, view), len(PLANES))

    def save(self) -> None:
        """Nudges are on disk already. This has them scored, once the user pauses."""
        self._settle.stop()
        caseId, self._nudgedCase = self._nudgedCase, ""
        if caseId in self.session.cases:
            self.session.align(caseId)

    def _pairs(self) -> dict[tuple[str, str], dict[str, str]]:
        path = self.session.folder / REGISTRATION
        if (stamp := path.is_file() and file_stamp(path)) != self._table[0]:
            self._table = stamp, {(row["case"], row["sequence"]): row for row in rows_in(path)}
        return self._table[1]

    def _onPair(self) -> None:
        if 0 <= self.pairs.currentRow() < len(self._rows):
            self.sequence = self._rows[self.pairs.currentRow()][0]
            self.redraw()

    def _store(self, decision: Decision) -> None:
        if self.session.study and self.session.case:
            decide_alignment(self.session.study, self.session.case, self.sequence, decision)
            self._nudgedCase = self.session.caseId
            self.session.refresh()

    def _decide(self, decision: Decision) -> None:
        self._store(decision)
        self.save()

    def _nudge(self, shift: np.ndarray, turn: np.ndarray) -> None:
        view, size = self.session.view, float(self.stepSize.currentText)
        motion = about(
            np.array(view.centre_mm), Rotation.from_rotvec(size * turn, degrees=True).as_matrix(), size * shift
        )
        moved = np.array(view.transforms.get(self.sequence, IDENTITY)) @ np.linalg.inv(motion)
        self._store(moved)
        view.transforms[self.sequence] = moved
        self.redraw()
        self._settle.start(_SETTLE_MILLISECONDS)

    def _load(self) -> None:
        if path := desktop.chooseFile("A transform", "", "ITK transforms (*.tfm *.txt *.h5 *.mat)"):
            session, caseId = self.session, self.session.caseId
            arguments = {"study": session.folder, "case": caseId, "sequence": self.sequence, "decision": path}
            session.single.submit(
                Job("preparing.review", arguments, "Reading the transform", lambda _: session.align(caseId))
            )
