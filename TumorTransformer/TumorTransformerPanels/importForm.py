"""`import`, as a form."""

from pathlib import Path
from typing import Any

from TumorTransformerLib.errors import InputError
from TumorTransformerLib.study.store import DESCRIPTION, LAST_IMPORT, OVERVIEW

from . import controls, desktop, desktopDicom
from .panel import Part
from .seriesForm import SeriesForm
from .session import Session
from .worker import Job

_TABLES = "Tables (*.csv *.tsv *.txt *.xlsx *.xlsm *.xls *.ods);;All files (*)"
_SOURCES = _TABLES.replace("Tables (", "Tables and MedMNIST files (*.npz ")
_DATABASE_TIP = "With a label table, only the patients in that table are imported."


class ImportForm(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.source = controls.PathField("Your scans", "DICOM, case folders, pictures or a table", kinds=_SOURCES)
        self.database = self.button("Slicer's DICOM database", self._useDatabase, _DATABASE_TIP)
        self.labels = controls.PathField("The label table", "If the labels are in a table apart", False, _TABLES)
        self.label, self.reference = controls.field("Found by its name"), controls.field("The one that the masks fit")
        self.segment = controls.field("If masks hold several: a name, a value or 'all'")
        self.classes = controls.field("All; or those to keep, as in 3, 4a, 4b")
        self.study = controls.PathField("Where to keep the study")
        self.source.chosen.append(self._proposeStudy)
        self.start = self.button("Import", self._import, primary=True)
        self.widget = controls.section(
            "New study",
            ("Scans", self.source.widget),
            ("", self.database),
            ("Label table", self.labels.widget),
            ("Label column", self.label),
            ("Reference", self.reference),
            ("Segment", self.segment),
            ("Classes", self.classes),
            ("Study folder", self.study.widget),
            self.start,
        )
        self.overview = self.button("Overview", self._showOverview, "Classes, spacings and every lesion, on one page.")
        self.again = self.button("Import again", self._importAgain, "Takes in new files and rows. Your edits are kept.")
        self.series = SeriesForm(session, self._importAgain)
        self.afterwards = controls.form(controls.row(self.overview, self.again), self.series.widget)
        self._unfinished: Path | None = None
        """A first import that gave no case, and may be waiting for answers."""
        self._open = session.study and session.folder

    @property
    def _folder(self) -> Path | None:
        return self._unfinished or (self.session.folder if self.session.study else None)

    def refresh(self) -> None:
        if (opened := self.session.study and self.session.folder) != self._open:
            self._open, self._unfinished = opened, None
        folder = self._folder
        self.overview.visible = bool(self.session.study) and not self._unfinished
        self.again.visible = folder is not None and (folder / LAST_IMPORT).is_file()
        self.series.show(folder)

    def _useDatabase(self) -> None:
        self.source.edit.text = str(desktopDicom.databaseFile())
        if not self.study.path:
            self.study.edit.text = str(desktop.documentsFolder() / "DICOM study")

    def _proposeStudy(self) -> None:
        if self.source.path and not self.study.path:
            source = Path(self.source.path)
            self.study.edit.text = str(source.parent / f"{source.stem} study")

    def _import(self) -> None:
        if not self.source.path or not self.study.path:
            raise InputError("Importing needs your scans and a folder for the study.", "Choose both.")
        folder = Path(self.study.path).absolute()
        arguments = {
            "source": Path(self.source.path).absolute(),
            "study": folder,
            "labels": Path(self.labels.path).absolute() if self.labels.path else None,
            **{name: getattr(self, name).text.strip() or None for name in ("label", "reference", "segment")},
            "classes": [name for name in self.classes.text.split(",") if name.strip()],
        }
        self._submit("import_study", arguments, folder)

    def _importAgain(self) -> None:
        if folder := self._folder:
            self._submit("import_again", {"study": folder}, folder)

    def _submit(self, function: str, arguments: dict[str, Any], folder: Path) -> None:
        def done(_: object) -> None:
            self.widget.collapsed, self._unfinished = True, None
            self.session.openStudy(folder)

        def failed(message: str) -> None:
            self._unfinished = None if (folder / DESCRIPTION).is_file() else folder
            self.session.say(message, isError=True)

        self.session.cohort.submit(Job(f"importing.{function}", arguments, "Importing", done, failed, answer=False))

    def _showOverview(self) -> None:
        """Drawn first, since labels and lesions may have been edited. Only what changed is read."""
        page = self.session.folder / OVERVIEW
        job = Job(
            "importing.overview", {"study": page.parent}, "Drawing the overview", lambda _: desktop.openOutside(page)
        )
        self.session.single.submit(job)
