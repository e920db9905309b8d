"""Setup: which Python runs the jobs, installing what it needs, and weights for a machine without internet."""

from typing import Any

import qt

from TumorTransformerLib.jobs.checking import project

from . import controls, desktop
from .bundled import constraints
from .panel import Panel
from .session import Session
from .viewer import Viewer
from .worker import FINISHED, Job, endProcess, pythonProcess


class SetupPanel(Panel):
    title = "Setup"

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(session, viewer)
        self.status = controls.label()
        self.install = self.button("Install what is missing", self._install, primary=True)
        self.again = self.button("Check again", self._restart)
        self.cancel = self.button("Cancel", self.stopInstalling)
        self.describe = self.button("Describe this machine", self._describe, "Packages, weights, hardware and speed.")
        self.gather = self.button("Gather weights…", self._gather, "On a machine with internet: fill a folder.")
        self.takeIn = self.button("Install weights from a folder…", self._takeIn, "On the machine without internet.")
        self.python = controls.PathField("A Python 3.11 or 3.12", "Slicer's own", False, "")
        self.python.edit.text = desktop.setting("Python")
        self.python.chosen.append(self._onPython)
        self.log = qt.QPlainTextEdit()
        self.log.setReadOnly(True)
        self.log.setMinimumHeight(320)
        self.log.setMaximumBlockCount(500)
        self.log.visible = self.cancel.visible = False
        about = controls.label(
            "Installing downloads PyTorch and other packages, up to a few gigabytes. "
            "Slicer's own packages stay as they are.\n\n"
            "On a Mac with Apple silicon, Slicer's Python cannot run a current PyTorch: choose an outside Python."
        )
        self.add(
            self.status,
            controls.row(self.install, self.again, self.cancel),
            about,
            controls.form(("Python", self.python.widget)),
            controls.form(("Without internet", controls.row(self.gather, self.takeIn))),
            self.describe,
            self.log,
        )
        session.needsSetup.append(self._showFault)
        self.isReady = False
        self._process: Any = None

    def check(self) -> None:
        """This also loads torch in the worker, ahead of the first prediction."""
        self.status.text, self.isReady = "Checking…", False
        self.session.single.submit(Job("checking.check", {}, done=self._onChecked, failed=self._showFault))

    def stopInstalling(self) -> None:
        if self._process is not None:
            endProcess(self._process)
        self._process, self.install.enabled, self.cancel.visible = None, True, False

    def _onChecked(self, found: dict[str, Any]) -> None:
        if found["faults"]:
            self.session.needsSetup(" ".join(fault["problem"] for fault in found["faults"]))
        else:
            self.status.text, self.isReady = f"Ready: {found['summary']}", True

    def _showFault(self, text: str) -> None:
        self.status.text, self.isReady = (
            f"{text}\n\nClick Install what is missing, or choose another Python below.",
            False,
        )

    def _restart(self) -> None:
        # A training goes on undisturbed, with the Python that it began in.
        for worker in self.session.workers:
            if worker is not self.session.cohort or not worker.current:
                worker.stop()
        self.session.loader.forget()
        self.check()

    def _onPython(self) -> None:
        if self.python.path != desktop.setting("Python"):
            desktop.remember("Python", self.python.path)
            self._restart()

    def _describe(self) -> None:
        self.session.cohort.submit(Job("diagnosing.described", {}, "Measuring this machine", self._onDescribed))

    def _onDescribed(self, text: str) -> None:
        self.log.setPlainText(text)
        self.log.visible = True

    def _gather(self) -> None:
        self._onFolder("gather_weights", "Gathering weights", "Bring that folder to the other machine.")

    def _takeIn(self) -> None:
        self._onFolder("install_weights", "Installing weights", "The folder is no longer needed.")

    def _onFolder(self, job: str, title: str, afterwards: str) -> None:
        def done(paths: list[str]) -> None:
            self.session.say(f"{len(paths)} files of weights were copied. {afterwards}")

        if folder := desktop.chooseFolder("The folder of weights"):
            self.session.cohort.submit(Job(f"gathering.{job}", {"folder": folder}, title, done))

    def _install(self) -> None:
        # Windows cannot replace a library that a worker has loaded.
        for worker in self.session.workers:
            worker.stop()
        arguments = ["-m", "pip", "install", "--disable-pip-version-check", *project()[1]]
        if not desktop.setting("Python"):
            (pins := self.session.scratchFolder() / "constraints.txt").write_text(constraints(), "utf-8")
            arguments += ["--constraint", str(pins)]
        self._process, program = pythonProcess(self.widget)
        self._process.setProcessChannelMode(qt.QProcess.MergedChannels)
        self._process.connect("readyReadStandardOutput()", self._onOutput)
        self._process.connect(FINISHED, self._onInstalled)
        self._process.connect("errorOccurred(QProcess::ProcessError)", lambda: self._onInstalled(1))
        self.status.text, self.install.enabled = "Installing…", False
        self.log.visible = self.cancel.visible = True
        self.log.clear()
        self._process.start(program, arguments)

    def _onOutput(self) -> None:
        self.log.appendPlainText(self._process.readAllStandardOutput().data().decode("utf-8", "replace").rstrip())

    def _onInstalled(self, status: int) -> None:
        self.stopInstalling()
        if status:
            self._showFault("Installing failed. The end of the log below says why.")
        else:
            self._restart()
