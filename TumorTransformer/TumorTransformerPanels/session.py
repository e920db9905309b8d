"""The open study, its current case and model, and the workers. Every panel shows this one state."""

import json
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import qt

from TumorTransformerLib.errors import InputError
from TumorTransformerLib.files import write_json
from TumorTransformerLib.imaging.scaling import natural_order
from TumorTransformerLib.study.cases import Case
from TumorTransformerLib.study.edits import edit_cases
from TumorTransformerLib.study.stamps import file_stamp
from TumorTransformerLib.study.store import COHORT, DESCRIPTION, PROBLEMS, Study
from TumorTransformerLib.study.worklist import REGISTRATION, Entry, chosen, worklist

from . import desktop
from .caseLoader import CaseLoader
from .predictions import Predictions
from .worker import Job, Worker

_PLACE = "panel.json"
_WATCH_MILLISECONDS = 1500


class Signal:
    def __init__(self) -> None:
        self._slots: list[Callable[..., object]] = []

    def append(self, slot: Callable[..., object]) -> None:
        self._slots.append(slot)

    def __call__(self, *values: object) -> None:
        for slot in self._slots:
            slot(*values)


@dataclass
class Query:
    kind: str = "All cases"
    text: str = ""
    order: str = "Case"
    descending: bool = False


@dataclass
class Message:
    text: str = ""
    isError: bool = False
    notes: list[str] = field(default_factory=list)


class Session:
    def __init__(self, owner: Any) -> None:
        self.changed, self.progressed, self.leaving, self.needsSetup = Signal(), Signal(), Signal(), Signal()
        self.wantsTab = Signal()
        self.method = ("radioformer", "auto")
        """The model and the recipe that are chosen under Train."""
        # Apart, so that opening a case never waits for a prediction, nor that for a training.
        self.reader, self.single, self.cohort = (Worker(owner, self._heard) for _ in range(3))
        self.loader = CaseLoader(self.reader, self._loadCase)
        self.predictions = Predictions(self)
        self.message, self.query = Message(), Query()
        self.study: Study | None = None
        self.cases: dict[str, Case] = {}
        self.entries: list[Entry] = []
        self.listed: list[Entry] = []
        self.caseId = self.viewKey = self.viewProblem = ""
        self.view: Any = None
        self._position = 0
        self._stamps: dict[str, object] = {}
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self.watch = qt.QTimer(owner)
        self.watch.setInterval(_WATCH_MILLISECONDS)
        self.watch.connect("timeout()", self.guarded(self._onWatch))

    @property
    def workers(self) -> tuple[Worker, ...]:
        return self.reader, self.single, self.cohort

    @property
    def case(self) -> Case | None:
        return self.cases.get(self.caseId)

    @property
    def folder(self) -> Path:
        if self.study is None:
            raise InputError("No study is open.", "Create or open one under Cases.")
        return self.study.folder

    @property
    def isScratch(self) -> bool:
        return bool(self.study and self._scratch and self.folder.is_relative_to(self._scratch.name))

    def runs(self) -> list[Path]:
        return sorted((self.folder / "runs").glob("[!.]*"), key=lambda run: natural_order(run.name))

    def scratchFolder(self) -> Path:
        """For a study that lasts until Slicer closes."""
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="TumorTransformer-")
        return Path(tempfile.mkdtemp(dir=self._scratch.name))

    def say(self, text: str = "", isError: bool = False) -> None:
        self.message = Message(text, isError)
        self.progressed()

    def guarded(self, action: Callable[..., object]) -> Callable[..., None]:
        """What the user can correct goes to the message line, and not to a traceback."""

        def attempt(*values: object) -> None:
            try:
                action(*values)
            except InputError as error:
                self.say(str(error), True)
            except OSError as error:
                self.say(f"{error}. Is the file open elsewhere, read-only, or the disk full?", True)

        return attempt

    def openStudy(self, folder: Path | str, caseId: str = "") -> None:
        """Returns to the case and the model that were last open there."""
        study, place = Study.open(folder), {}
        with suppress(OSError, ValueError):
            place = json.loads((study.folder / _PLACE).read_bytes())
        self.closeStudy()
        self.study = study
        if not self.isScratch:
            desktop.remember("Study", str(study.folder))
            self.predictions.restore(place.get("model", ""))
        self._reread()
        known = [each for each in (caseId, place.get("case")) if each in self.cases]
        self.openCase(
            known[0] if known else next((entry.case for entry in self.listed if entry.case in self.cases), "")
        )

    def closeStudy(self) -> None:
        self.leaving()
        self.study, self.cases, self.entries, self.listed, self._stamps = None, {}, [], [], {}
        self.query = Query()
        self.loader.forget()
        self.predictions.forget()
        self.openCase("")

    def openCase(self, caseId: str) -> None:
        self.leaving()
        self.caseId, self.view, self.viewKey = caseId, None, ""
        self._relist()
        self.predictions.check([caseId])
        self._loadCase(force=True)
        self.rememberPlace()

    def step(self, by: int) -> None:
        if entry := self._neighbour(by):
            self.openCase(entry.case)

    def search(self, query: Query) -> None:
        self.query = query
        self._relist()
        self._loadCase(force=True)

    def edit(self, caseId: str, cells: dict[str, str]) -> None:
        edit_cases(self.folder, {caseId: cells})
        self.refresh()

    def align(self, caseId: str | None) -> None:
        """One case, or all."""
        arguments = {"study": self.folder, "cases": None if caseId is None else [caseId]}
        worker = self.cohort if caseId is None else self.single
        worker.submit(Job("preparing.align", arguments, f"Aligning {caseId or 'all cases'}"))

    def refresh(self) -> None:
        """Take in whatever changed on disk, whoever changed it."""
        if self.study:
            changed = self._reread()
            if self.predictions.check([self.caseId]):
                changed = self.relistAll()
            self._loadCase(force=changed)

    def relistAll(self) -> bool:
        self.entries = worklist(self.study, self.predictions.results) if self.study else []
        self._relist()
        return True

    def rememberPlace(self) -> None:
        # In the study and not in Slicer's settings, since a case's ID may be a patient's.
        if self.study:
            with suppress(OSError):  # a read-only study can still be looked at
                write_json(self.folder / _PLACE, {"case": self.caseId, "model": self.predictions.place})

    def cancel(self, worker: Worker) -> None:
        worker.stop()
        self.say("Cancelled. Finished work is kept.")
        self.refresh()
        self.changed()

    def close(self) -> None:
        self.leaving()
        self.watch.stop()
        for worker in self.workers:
            worker.stop()
        if self._scratch:
            self._scratch.cleanup()

    def _onWatch(self) -> None:
        if self.predictions.checkSome():
            self.relistAll()
            self.changed()
        self.refresh()

    def _reread(self) -> bool:
        paths = [self.folder / name for name in (DESCRIPTION, COHORT, PROBLEMS, REGISTRATION)]
        before, stamps = self._stamps, {path.name: file_stamp(path) for path in paths if path.is_file()}
        if stamps == before:
            return False
        self._stamps = dict(stamps)
        if before and any(stamps.get(name) != before.get(name) for name in (DESCRIPTION, COHORT)):
            self.study = Study.open(self.folder)
        assert self.study
        earlier, self.cases = self.cases, {case.id: case for case in self.study.cases}
        if stamps.get(DESCRIPTION) != before.get(DESCRIPTION):
            self.predictions.reread()
        else:
            self.predictions.check([name for name in earlier if earlier[name] != self.cases.get(name)])
        return self.relistAll()

    def _relist(self) -> None:
        self.listed = chosen(self.entries, **vars(self.query))
        self._position = next((at for at, e in enumerate(self.listed) if e.case == self.caseId), self._position)

    def _neighbour(self, by: int) -> Entry | None:
        """A case that has just left the list, as when its alignment is accepted, still has its place there."""
        position = min(self._position, len(self.listed))
        isListed = position < len(self.listed) and self.listed[position].case == self.caseId
        position += by if isListed or by < 0 else by - 1
        return self.listed[position] if 0 <= position < len(self.listed) else None

    def _loadCase(self, force: bool = False) -> None:
        before = self.view, self.viewProblem
        if self.study and self.case:
            near = [self.cases[e.case] for by in (1, -1) if (e := self._neighbour(by)) and e.case in self.cases]
            key = self.loader.want(self.study, [self.case, *near])[0]
            # While an edited case loads again, its earlier picture stays.
            if (found := self.loader.get(key)) is not None:
                self.view, self.viewProblem = (None, found) if isinstance(found, str) else (found, found.problem)
                self.viewKey = key
            elif self.view is None:
                self.viewProblem = ""
        else:
            self.view, self.viewProblem = None, ""
        if force or self.view is not before[0] or self.viewProblem != before[1]:
            self.changed()

    def _heard(self, job: Job, message: dict[str, Any]) -> None:
        if "say" in message and job.title and message["say"] not in self.message.notes:
            self.message.notes.append(message["say"])
        if "error" in message:
            self.guarded(job.failed or partial(self.say, isError=True))(message["error"])
            if message.get("setup"):
                self.needsSetup(message["error"])
        elif "result" in message and job.done:
            self.guarded(job.done)(message["result"])
        if job.title and ("result" in message or "error" in message):
            self.guarded(self.refresh)()
            self.changed()
        self.progressed()
