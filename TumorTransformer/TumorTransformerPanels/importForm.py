"""`import`, as a form."""

from pathlib import Path

from TumorTransformerLib.errors import InputError

from . import controls
from .panel import Part
from .session import Session
from .worker import Job

_TABLES = "Tables (*.csv *.tsv *.txt *.xlsx *.xlsm *.xls *.ods);;All files (*)"


class ImportForm(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.source = controls.PathField("Your scans", "A folder per case, or a cohort table", kinds=_TABLES)
        self.labels = controls.PathField("The label table", "If the labels are in a table apart", False, _TABLES)
        self.label, self.reference = controls.field("Found by its name"), controls.field("The one that the masks fit")
        self.segment = controls.field("If masks hold several: a name, a value or 'all'")
        self.study = controls.PathField("Where to keep the study")
        self.source.chosen.append(self._proposeStudy)
        self.start = self.button("Import", self._import, primary=True)
        self.widget = controls.section(
            "New study",
            ("Scans", self.source.widget),
            ("Label table", self.labels.widget),
            ("Label column", self.label),
            ("Reference", self.reference),
            ("Segment", self.segment),
            ("Study folder", self.study.widget),
            self.start,
        )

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
        }
        job = Job("importing.import_study", arguments, "Importing", lambda _: self._open(folder), answer=False)
        self.session.cohort.submit(job)

    def _open(self, folder: Path) -> None:
        self.widget.collapsed = True
        self.session.openStudy(folder)
