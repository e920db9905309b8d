"""A worker process, and the jobs that wait for it."""

import logging
import shutil
import tempfile
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import qt

import TumorTransformerLib
from TumorTransformerLib.cli.messages import decode, encode, end_process_tree
from TumorTransformerLib.progress import Step

from . import desktop

LIBRARY_HOME = Path(TumorTransformerLib.__file__).parent.parent
FINISHED = "finished(int,QProcess::ExitStatus)"


@dataclass
class Job:
    name: str
    """A function under the library's `jobs`, as in `training.train`."""
    arguments: dict[str, Any]
    title: str = ""
    """A job without one runs unannounced."""
    done: Callable[[Any], None] | None = None
    failed: Callable[[str], None] | None = None
    """Without this, the failure goes to the message line."""
    answer: bool = True
    """False spares sending a large result that nobody reads."""
    step: Step | None = None


def pythonProcess(owner: Any) -> tuple[Any, str]:
    """A process for the Python that the user chose, and that program."""
    process, outside = qt.QProcess(owner), desktop.setting("Python")
    process.setWorkingDirectory(str(LIBRARY_HOME))
    if outside:
        process.setProcessEnvironment(desktop.startupEnvironment())
    return process, outside or desktop.ownPython()


def endProcess(process: Any) -> None:
    process.blockSignals(True)
    process.kill()
    process.waitForFinished(1000)
    process.deleteLater()


class Worker:
    """Started by its first job, and kept for the next. `heard` gets each job with each message about it."""

    def __init__(self, owner: Any, heard: Callable[[Job, dict[str, Any]], None]) -> None:
        self._owner, self._heard = owner, heard
        self._process: Any = None
        self.pid: int | None = None
        self.current: Job | None = None
        self.waiting: deque[Job] = deque()

    def runs(self, name: str) -> bool:
        return any(job and job.name == name for job in (self.current, *self.waiting))

    def submit(self, job: Job) -> None:
        self.waiting.append(job)
        self._next()

    def drop(self, name: str) -> None:
        """Forget waiting jobs that the user has moved on from."""
        self.waiting = deque(job for job in self.waiting if job.name != name)

    def stop(self) -> None:
        """End the process with its children. Jobs write atomically, so this is safe at any moment."""
        if self._process is not None:
            # Slicer's Python is a launcher, and killing that alone would leave the interpreter running.
            if self.pid:
                end_process_tree(self.pid)
            endProcess(self._process)
            shutil.rmtree(self._folder, ignore_errors=True)
        self._process = self.pid = self.current = None
        self.waiting.clear()

    def _next(self) -> None:
        if self.current or not self.waiting:
            return
        self.current = job = self.waiting.popleft()
        if self._process is None:
            self._start()
        if self.current is job:  # a failed start may have been reported already
            request = {"job": job.name, "arguments": job.arguments, "answer": job.answer}
            self._process.write(qt.QByteArray(encode(request, self._folder)))
            self._heard(job, {})

    def _start(self) -> None:
        self._folder, self._unread, self._lastWords = Path(tempfile.mkdtemp(prefix="TumorTransformer-")), b"", ""
        self._process, self._program = pythonProcess(self._owner)
        self._process.connect("readyReadStandardOutput()", self._onOutput)
        self._process.connect("readyReadStandardError()", self._onLog)
        self._process.connect(FINISHED, self._onEnded)
        self._process.connect("errorOccurred(QProcess::ProcessError)", self._onError)
        self._process.start(self._program, ["-m", "TumorTransformerLib.cli.worker", str(self._folder)])

    def _onOutput(self) -> None:
        process = self._process
        *lines, self._unread = (self._unread + process.readAllStandardOutput().data()).split(b"\n")
        for line in lines:
            # Anything else is a launcher's or a start-up script's greeting.
            if self._process is process and line.startswith(b"{"):
                self._receive(decode(line, self._folder))

    def _receive(self, message: dict[str, Any]) -> None:
        job = self.current
        if "pid" in message or job is None:
            self.pid = message.get("pid", self.pid)
            return
        if "step" in message:
            job.step = Step(**message["step"])
        if "result" in message or "error" in message:
            self.current = None
        if message.get("setup"):
            self.stop()  # a half-imported package would spoil the next try
        try:
            self._heard(job, message)
        finally:
            self._next()

    def _onLog(self) -> None:
        if text := self._process.readAllStandardError().data().decode("utf-8", "replace").strip():
            self._lastWords = text.splitlines()[-1]
            logging.info("TumorTransformer worker: %s", text)

    def _onError(self, error: int) -> None:
        if error == qt.QProcess.FailedToStart:
            self._fail(f"{self._program} could not be started. Choose another Python under Setup.", True)

    def _onEnded(self, *_: object) -> None:
        self._onLog()
        if self.pid is None:
            self._fail(f"Python could not load TumorTransformer ({self._lastWords}). Repair it under Setup.", True)
        else:
            self._fail("The job ended unexpectedly, perhaps for lack of memory. Finished work is kept.", False)

    def _fail(self, text: str, needsSetup: bool) -> None:
        jobs = [job for job in (self.current, *self.waiting) if job]
        self.stop()
        for job in jobs:
            self._heard(job, {"error": text, "setup": needsSetup})
