"""What Annotation and Reader study share: a round to set up, to read in, to merge and to report on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt

from TumorTransformerLib.errors import InputError
from TumorTransformerLib.reading.answers import progress_of
from TumorTransformerLib.reading.pack import Pack
from TumorTransformerLib.reading.rounds import DESCRIPTION, Round

from . import controls, desktop, scene
from .answerDesk import AnswerDesk
from .panel import Panel
from .readerDesk import ReaderDesk
from .session import Session
from .viewer import Viewer
from .worker import Job

_WHO = "Who is reading?"
_LAST_PACK, _LAST_KIND, _LAST_READER = "ReadingPack", "ReadingKind", "Reader"
_TELLING_NODES = ("vtkMRMLVolumeNode", "vtkMRMLSegmentationNode", "vtkMRMLMarkupsNode", "vtkMRMLTableNode")


class RoundPanel(Panel):
    kind = ""
    needsPackages = False

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(session, viewer)
        self.pack: Pack | None = None
        self.round: Round | None = None
        """None for a reader, who has only the pack."""
        self.desk: AnswerDesk | None = None
        self.folder = controls.PathField("A round, or a reader pack", "A round, or the pack that you were given")
        self.folder.chosen.append(session.guarded(self._open))
        self.reader = controls.choice([_WHO], session.changed)
        self.begin = self.button("Start reading", self._beginReading, primary=True)
        self.progressText = controls.label()
        self.count = self.button("Count again", self._open, "Readers may be working in this folder now.")
        self.showPack = self.button("Show the pack", self._showPack, "Give readers this folder and nothing else.")
        self.merge = self.button("Merge a pack…", self._merge, "Bring in the answers from a reader's copy.")
        self.report = self.button("Report", self._report, primary=True)
        self.running = controls.form(
            self.progressText, controls.row(self.count, self.showPack, self.merge), self.report
        )

        self.newFolder = controls.PathField("A new folder for the round", "A new, empty folder")
        self.readers, self.categories = controls.field("Names, with commas between"), controls.field()
        self.ordered = qt.QCheckBox("They run from low to high")
        self.ordered.toolTip = controls.tooltip("Numbers and BI-RADS categories do so by themselves.")
        self.blankText = qt.QCheckBox("Black out text beside the scan in pictures")
        self.blankText.checked = True
        self.seed = controls.number(0, 10**6, 0)
        self.create = self.button("Set it up for the open study", self._create, primary=True)
        self.setup = controls.section(
            f"New {self.kind}",
            ("Folder", self.newFolder.widget),
            ("Readers", self.readers),
            ("Categories", self.categories),
            ("", self.ordered),
            *self.setupRows(),
            ("", self.blankText),
            ("Seed", self.seed),
            self.create,
        )
        self.lobby = controls.form(
            ("Folder", self.folder.widget), controls.row(self.reader, self.begin), self.running, self.setup
        )
        self.place = controls.form()
        self.add(self.lobby, self.place)
        # Not at once: the window has no tabs yet.
        self._resuming = qt.QTimer(self.widget)
        self._resuming.setSingleShot(True)
        controls.on(self._resuming, "timeout()", session.guarded(self._resume)).start(0)

    def setupRows(self) -> list[Any]:
        raise NotImplementedError

    def setupJob(self) -> tuple[str, dict[str, Any]]:
        """The job's name, and its own arguments."""
        raise NotImplementedError

    def describe(self, opened: Round) -> list[str]:
        return [str(each) for each in progress_of(opened.pack)]

    @property
    def isBlind(self) -> bool:
        return self.desk is not None

    def refresh(self) -> None:
        self.lobby.visible, self.running.visible = self.desk is None, self.round is not None
        self.reader.enabled, self.begin.enabled = bool(self.pack), self.reader.currentIndex > 0

    def redraw(self) -> None:
        if self.desk:
            self.desk.redraw()
        else:
            super().redraw()

    def save(self) -> None:
        if self.desk:
            self.desk.save()

    def leave(self) -> None:
        if self.desk:
            self.session.guarded(self.desk.leave)()

    def sitAt(self, desk: AnswerDesk) -> None:
        self.viewer.clear()
        self.desk = desk
        self.place.layout().addRow(desk.widget)
        desk.widget.show()
        self.session.changed()

    def stop(self) -> None:
        if self.desk:
            self.session.guarded(self.desk.save)()
            self.session.guarded(self.desk.close)()
        self.desk = None
        self._open()

    def submit(self, name: str, title: str, done: Callable[[Any], None], **arguments: Any) -> None:
        assert self.round
        self.session.single.submit(Job(name, {"folder": self.round.folder, **arguments}, title, done))

    def _open(self) -> None:
        self.pack = self.round = None
        try:
            if self.folder.path:
                pack = Pack.open(self.folder.path)
                if pack.kind != self.kind:
                    raise InputError(f"That folder was set up for {pack.kind}.", "Open it in that tab.")
                self.pack = pack
                if (Path(self.folder.path) / DESCRIPTION).is_file():
                    self.round = Round.open(self.folder.path)
                    self.progressText.text = "\n".join(self.describe(self.round))
        finally:
            controls.offer(self.reader, [_WHO, *(self.pack.readers if self.pack else [])])
            self.session.changed()

    def _resume(self) -> None:
        """A computer that was last used for reading opens here, one click from the same case."""
        folder = desktop.setting(_LAST_PACK)
        if desktop.setting(_LAST_KIND) == self.kind and Path(folder).is_dir() and not self.folder.path:
            self.folder.choose(folder)
            self.reader.setCurrentText(desktop.setting(_LAST_READER))
            if not desktop.setting("Study"):
                self.session.wantsTab(self.title)

    def _beginReading(self) -> None:
        session = self.session
        assert self.pack
        if any(scene.usersNodes(kind) for kind in _TELLING_NODES):
            raise InputError(
                "The scene holds other data, whose names or outlines could give a case away.",
                "Save what you need, close the scene (File, Close Scene), and start again.",
            )
        if any(worker.current and worker.current.title for worker in session.workers):
            raise InputError("A job is running, whose messages could give a case away.", "Wait for it, or cancel it.")
        desk = ReaderDesk(session, self.viewer, self.pack, self.reader.currentText, self.stop)
        # Neither stopping nor a crash may leave a reader in front of the study's labels, or of the report.
        session.closeStudy()
        self.folder.edit.text, self.newFolder.edit.text = str(self.pack.folder), ""
        desktop.remember("Study", "")
        desktop.remember(_LAST_PACK, self.folder.path)
        desktop.remember(_LAST_KIND, self.kind)
        desktop.remember(_LAST_READER, self.reader.currentText)
        self.sitAt(desk)

    def _create(self) -> None:
        study = self.session.folder
        if not self.newFolder.path:
            raise InputError("The round needs a folder.", "Choose a new, empty one.")
        folder, (name, arguments) = Path(self.newFolder.path).absolute(), self.setupJob()
        arguments |= {
            "study": study,
            "folder": folder,
            "readers": names(self.readers),
            "categories": names(self.categories),
            "ordered": self.ordered.checked or None,
            "blank_text": self.blankText.checked,
            "seed": self.seed.value,
        }
        job = Job(name, arguments, f"Setting up the {self.kind}", lambda _: self._onCreated(folder), answer=False)
        self.session.cohort.submit(job)

    def _onCreated(self, folder: Path) -> None:
        self.setup.collapsed = True
        self.folder.choose(str(folder))
        if self.round:
            notes, left = self.session.message.notes, len(self.round.problems)
            self.session.say(
                f"Cases to read: {len(self.round.items)}. Give readers the folder `pack` and nothing else."
                + f" Left out: {left}, named in the round's problems.csv." * bool(left)
            )
            self.session.message.notes += notes

    def _showPack(self) -> None:
        if self.pack:
            desktop.openOutside(self.pack.folder)

    def _merge(self) -> None:
        if copy := desktop.chooseFolder("A reader's copy of the pack", self.folder.path):
            self.submit("collecting.merge_answers", "Merging", self._onMerged, packs=[copy])

    def _onMerged(self, merged: dict[str, Any]) -> None:
        conflicts = [f"{each['case']}: {each['problem']} {each['remedy']}" for each in merged["conflicts"]]
        summary = f"Answers brought in: {merged['answers']}. Conflicts: {len(conflicts)}."
        self.session.say("\n".join([summary, *conflicts[:10]]), bool(conflicts))
        self._open()

    def _report(self) -> None:
        self.submit("collecting.reading_report", "Writing the report", self._onReported)

    def _onReported(self, report: dict[str, Any]) -> None:
        self.session.say(report["verdict"])
        desktop.openOutside(Path(report["page"]))


def names(field: Any) -> list[str]:
    return [name.strip() for name in field.text.split(",") if name.strip()]
