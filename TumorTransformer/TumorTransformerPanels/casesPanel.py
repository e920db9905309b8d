"""Cases: the study, its worklist, and the current case's label."""

from typing import Any

from TumorTransformerLib.imaging.scaling import ADC, CT, TISSUE, natural_order
from TumorTransformerLib.study.edits import set_sequences

from . import controls, desktop
from .importForm import ImportForm
from .panel import Panel
from .sceneForm import SceneForm
from .session import Session
from .viewer import Viewer
from .worker import Job
from .worklistTable import WorklistTable

SAMPLE_CASES = 60


class CasesPanel(Panel):
    title, following = "Cases", "Registration"

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(session, viewer)
        self.openButton = self.button("Open study…", self._open)
        self.sampleButton = self.button(
            "Sample data", self._sample, f"{SAMPLE_CASES} synthetic cases, made on this machine."
        )
        self.backButton = self.button("Back to the study", lambda: session.openStudy(desktop.setting("Study")))
        self.studyName, self.problems = controls.label(), controls.label()
        self.importForm, self.sceneForm, self.worklist = ImportForm(session), SceneForm(session), WorklistTable(session)
        self.label, self.patient = controls.choice(editable=True), controls.field("Each case is its own")
        for widget, signal in (
            (self.label, "activated(int)"),
            (self.label.lineEdit(), "editingFinished()"),
            (self.patient, "editingFinished()"),
        ):
            controls.on(widget, signal, session.guarded(self.save))
        self.details = controls.row(controls.form(("Label", self.label)), controls.form(("Patient", self.patient)))
        self.reference, self.rulesTable = controls.choice(), controls.table(["Sequence", "Scaled by"], 110)
        self.applyButton = self.button("Apply", self._applyRules)
        explanation = controls.label(
            "A rule is tissue, adc, ct, a number to divide by, or the sequence whose scale it shares."
        )
        self.sequences = controls.section(
            "Sequences and intensities", ("Reference", self.reference), self.rulesTable, explanation, self.applyButton
        )
        self.add(
            controls.row(self.openButton, self.sampleButton, self.backButton), self.studyName, self.importForm.widget
        )
        self.add(
            self.importForm.afterwards,
            self.worklist.widget,
            self.details,
            self.problems,
            self.sceneForm.widget,
            self.sequences,
        )
        self.importForm.widget.collapsed = bool(desktop.setting("Study"))
        self.rules: dict[str, Any] = {}
        self._shownCase: tuple[str, dict[str, str]] = ("", {})
        self._shownRules: object = None

    def refresh(self) -> None:
        session, study, case = self.session, self.session.study, self.session.case
        name = f"Study: {study.folder.name}" if study else ""
        controls.setText(
            self.studyName, "A temporary study, deleted when Slicer closes." if session.isScratch else name
        )
        self.studyName.toolTip = controls.tooltip(str(study.folder) if study else "")
        self.backButton.visible = session.isScratch and bool(desktop.setting("Study"))
        self.worklist.widget.visible = self.sequences.visible = bool(study)
        self.details.visible = bool(case)
        self.importForm.refresh()
        self.worklist.refresh()
        self.sceneForm.refresh()
        controls.setText(self.problems, next((e.problems for e in session.entries if e.case == session.caseId), ""))
        shown = (case.id, {"label": case.label, "patient": case.patient}) if case else ("", {})
        # Only on a change, so as not to overwrite what is being typed.
        if shown != self._shownCase:
            self._shownCase = shown
            labels = sorted({"", *(each.label for each in session.cases.values())}, key=natural_order)
            controls.offer(self.label, labels, shown[1].get("label", ""))
            self.patient.text = shown[1].get("patient", "")
        if study and (study.reference, study.scaling) != self._shownRules:
            self._shownRules = study.reference, study.scaling
            controls.offer(self.reference, study.sequences, study.reference)
            controls.fillTable(self.rulesTable, [[name] for name in study.sequences])
            self.rules = {name: controls.choice(editable=True) for name in study.sequences}
            for position, (name, combo) in enumerate(self.rules.items()):
                others = [other for other in study.sequences if other != name]
                controls.offer(combo, [TISSUE, ADC, CT, *others], study.scaling[name])
                self.rulesTable.setCellWidget(position, 1, combo)

    def save(self) -> None:
        caseId, before = self._shownCase
        typed = {"label": self.label.currentText.strip(), "patient": self.patient.text.strip()}
        if caseId in self.session.cases and (changed := {c: text for c, text in typed.items() if text != before[c]}):
            self._shownCase = caseId, typed
            self.session.edit(caseId, changed)

    def _open(self) -> None:
        if folder := desktop.chooseFolder("A study folder", desktop.setting("Study")):
            self._show(folder)

    def _sample(self) -> None:
        arguments = {"out": desktop.documentsFolder() / "TumorTransformer sample", "cases": SAMPLE_CASES}
        self.session.cohort.submit(Job("samples.sample_study", arguments, "Making synthetic cases", self._show))

    def _show(self, folder: str) -> None:
        self.session.openStudy(folder)
        self.importForm.widget.collapsed = True

    def _applyRules(self) -> None:
        if study := self.session.study:
            set_sequences(study, self.reference.currentText, {n: combo.currentText for n, combo in self.rules.items()})
            self.session.refresh()
