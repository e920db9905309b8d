"""The module's panel: the current case, a tab for each step of the work, and the running jobs."""

import re
from functools import partial
from typing import Any

import qt
import slicer

from TumorTransformerLib.imaging.display import PLANES
from TumorTransformerLib.progress import describe_seconds

from . import controls, desktop
from .panel import Panel, Part
from .session import Session
from .tabs import PANELS
from .viewer import Viewer
from .worker import Worker

_KEYS = {"PgDown": 1, "PgUp": -1}
_SWITCHES_A_ROW = 5
_AS_ACQUIRED = "As acquired"
# The library's messages name the command line's options, and the panels have fields for them.
_OPTION = re.compile(r"(?<![\w/\\-])--([a-z]+)\b")
_FIELDS = {"labels": "Label table", "label": "Label column", "out": "folder"}


class JobLine:
    def __init__(self, session: Session, worker: Worker) -> None:
        self._worker = worker
        self.text, self.bar = controls.label(), qt.QProgressBar()
        self.cancel = controls.button("Cancel", partial(session.guarded(session.cancel), worker))
        self.widget = controls.form(self.text, controls.row(self.bar, self.cancel, stretched=0))

    def refresh(self) -> None:
        job = self._worker.current
        self.widget.visible = bool(job and job.title)
        if job and job.title:
            step = job.step
            left = f"{describe_seconds(step.seconds_left)} left" if step and step.seconds_left else ""
            details = [step.stage.lower(), step.detail, left] if step else []
            self.text.text = ", ".join(filter(None, [job.title, *details]))
            self.bar.setRange(0, step.total if step and step.total > 1 else 0)
            self.bar.setValue(step.done if step else 0)


class Window(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.viewer = Viewer()
        self._isEntered = self._hasStarted = self._isRefreshing = self._isStale = False
        self.previous = self.button("◀", partial(session.step, -1), "The previous case (Page Up)")
        self.next = self.button("▶", partial(session.step, 1), "The next case (Page Down)")
        self.caseName, self.caseProblem, self.message = controls.label(), controls.label(), controls.label()
        self.caseName.setStyleSheet("font-weight: bold")
        self.plane = controls.choice([_AS_ACQUIRED, *PLANES], self._onPlane)
        self.caseBar = controls.row(self.previous, self.next, self.caseName, self.plane, stretched=2)
        self.jobLines = [JobLine(session, worker) for worker in (session.single, session.cohort)]
        # Rows of buttons, since a tab bar would not fit a module panel's width.
        self._switches = qt.QWidget()
        switches = qt.QGridLayout(self._switches)
        switches.setContentsMargins(0, 0, 0, 0)
        switches.setSpacing(2)
        self.switches: dict[str, Any] = {}
        self.panels: dict[str, Any] = {kind.title: kind(session, self.viewer) for kind in PANELS}
        self.panel: Panel = next(iter(self.panels.values()))
        for position, panel in enumerate(self.panels.values()):
            if panel.following:
                panel.add(self.button(f"Next: {panel.following}", partial(self.open, panel.following)))
            panel.layout.setContentsMargins(0, 6, 0, 0)
            panel.widget.hide()
            self.switches[panel.title] = switch = controls.button(panel.title, partial(self.open, panel.title))
            switch.checkable = True
            switch.setStyleSheet("QPushButton:checked { font-weight: bold; background: #9db8d2; color: black; }")
            switches.addWidget(switch, *divmod(position, _SWITCHES_A_ROW))
        lines, pages = ([each.widget for each in parts] for parts in (self.jobLines, self.panels.values()))
        notice = controls.label("For research only, not for diagnosis.")
        self.widget = controls.form(
            self._switches, self.caseBar, self.caseProblem, *lines, self.message, *pages, notice
        )

        self.panel.widget.show()
        session.changed.append(self.refresh)
        session.progressed.append(self._onProgress)
        session.leaving.append(session.guarded(lambda: self.panel.save()))
        session.needsSetup.append(lambda _: self.panel.needsPackages and self.open("Setup"))
        session.wantsTab.append(self.open)
        self.shortcuts = [self._shortcut(key, by) for key, by in _KEYS.items()]
        self._observers = [
            slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, self._onSceneClosing),
            slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndCloseEvent, lambda *_: self.refresh()),
        ]

    def open(self, title: str) -> Any:
        if not self.panel.isBlind and self.panel.title != title:
            self.session.leaving()
            self.panel.leave()
            self.panel.widget.hide()
            self.panel = self.panels[title]
            self.panel.widget.show()
        self.refresh()
        return self.panels[title]

    def enter(self) -> None:
        self._isEntered = True
        self.session.watch.start()
        if not self._hasStarted:
            self._hasStarted = True
            self.panels["Setup"].check()
            if folder := desktop.setting("Study"):
                self.session.guarded(self.session.openStudy)(folder)
        self.session.guarded(self.session.refresh)()
        self.refresh()

    def exit(self) -> None:
        """The case stays in the scene, for Segment Editor and the other modules."""
        self.session.leaving()
        self._isEntered = False
        self.session.watch.stop()
        self.panel.leave()
        self._enableKeys()

    def close(self) -> None:
        self.exit()
        self.session.close()
        self.panels["Setup"].stopInstalling()
        self.viewer.close()
        for observer in self._observers:
            slicer.mrmlScene.RemoveObserver(observer)
        for shortcut in self.shortcuts:
            shortcut.deleteLater()

    def refresh(self) -> None:
        self._isStale = True
        if not self._isEntered or self._isRefreshing:
            return
        self._isRefreshing = True
        try:
            # A panel may change the session as it refreshes, as by starting a job.
            while self._isStale:
                self._isStale = False
                self._refreshCaseBar()
                self.session.guarded(self.panel.refresh)()
                self.session.guarded(self.panel.redraw)()
        finally:
            self._isRefreshing = False
        self._onProgress()

    def _refreshCaseBar(self) -> None:
        session, isBlind = self.session, self.panel.isBlind
        self.caseBar.visible = bool(session.caseId) and not isBlind
        loading = " (loading…)" * bool(session.case and session.view is None and not session.viewProblem)
        label = f", {session.case.label}" if session.case and session.case.label else ""
        self.caseName.text = "" if isBlind else f"{session.caseId}{label}{loading}"
        controls.setText(self.caseProblem, "" if isBlind else session.viewProblem)
        for panel in self.panels.values():
            self.switches[panel.title].enabled = panel is self.panel or not isBlind
            self.switches[panel.title].checked = panel is self.panel
        self._enableKeys()

    def _enableKeys(self) -> None:
        # A shortcut of the main window fires in every module.
        for shortcut in self.shortcuts:
            shortcut.enabled = self._isEntered and not self.panel.isBlind

    def _onProgress(self) -> None:
        for line in self.jobLines:
            line.refresh()
        message = self.session.message
        text = "\n".join(filter(None, [message.text, *message.notes[-3:]]))
        controls.setText(self.message, _OPTION.sub(lambda m: f"the {_FIELDS.get(m[1], m[1].title())} field", text))
        if (style := "background: #b3261e; color: white; padding: 6px" * message.isError) != self.message.styleSheet:
            self.message.setStyleSheet(style)
        if self._isEntered:
            self.panel.progress()

    def _onPlane(self) -> None:
        self.viewer.plane = self.plane.currentText.replace(_AS_ACQUIRED, "")
        self.refresh()

    def _onSceneClosing(self, *_: object) -> None:
        self.session.leaving()
        self.panel.leave()
        self.viewer.clear()

    def _shortcut(self, key: str, by: int) -> Any:
        shortcut = qt.QShortcut(qt.QKeySequence(key), desktop.mainWindow() or self.widget)
        shortcut.enabled = False
        return controls.on(shortcut, "activated()", partial(self.session.guarded(self.session.step), by))
