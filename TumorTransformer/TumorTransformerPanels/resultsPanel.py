"""Results: the audit, a run's verdict, a test on an outside study, and comparisons."""

from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import qt

from TumorTransformerLib.errors import InputError
from TumorTransformerLib.learning.names import MODEL_TITLES
from TumorTransformerLib.learning.runs import ABLATED, REPORT, summary_of

from . import controls, desktop
from .panel import Panel
from .session import Session
from .viewer import Viewer
from .worker import Job

_TESTS, _COMPARISONS, _ABLATIONS = "outside tests", "comparisons", "ablations"


class ResultsPanel(Panel):
    title = "Results"

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(session, viewer)
        self.folds = controls.number(1, 100, 5)
        self.audit = self.button("Audit the study", self._audit, "Leaks, copies, conflicts and confounders.")
        self.findings, self.method = controls.label(), controls.label()
        self.result, self.verdict = controls.choice(action=session.changed), controls.label()
        self.report = self.button("Open the report", self._open, primary=True)
        self.outside = controls.PathField("An outside study", "A labelled study that the run never saw")
        self.evaluate = self.button("Test the chosen run on it", self._evaluate)
        self.others = qt.QWidget()
        self._othersLayout = qt.QVBoxLayout(self.others)
        self._othersLayout.setContentsMargins(0, 0, 0, 0)
        self.ticks: dict[Path, Any] = {}
        self.compare = self.button("Compare the ticked runs with the chosen one", self._compare)
        self.ablate = self.button(
            "Train and compare the ablations",
            self._ablate,
            "The method, each of its paper's ablations and a ResNet-18. Each takes about as long as a run.",
        )
        self.add(
            controls.section("Finished results", ("Result", self.result), self.verdict, self.report, collapsed=False),
            controls.section("Test on an outside study", self.outside.widget, self.evaluate, collapsed=False),
            controls.section("Compare runs", self.others, self.compare, collapsed=False),
            controls.section(
                "Audit and ablations",
                self.method,
                ("Folds", self.folds),
                controls.row(self.audit, self.ablate),
                self.findings,
                collapsed=False,
            ),
        )
        self._results: dict[str, Path] = {}
        self._audited: tuple[object, str] = (None, "")

    def refresh(self) -> None:
        session = self.session
        self.widget.enabled = isOpen = bool(session.study) and not session.isScratch
        runs = [run for run in session.runs() if (run / REPORT).is_file()] if isOpen else []
        known = self._results
        self._results = {f"Run {run.name}": run for run in runs} | (self._otherResults() if isOpen else {})
        new = [name for name in self._results if self._results[name] != known.get(name)]
        controls.offer(self.result, self._results, new[-1] if new else None)
        chosen = self._chosen
        self.verdict.text = summary_of(chosen) if chosen else "Nothing is finished yet. Train a model first."
        self.report.enabled, self.evaluate.enabled = bool(chosen), chosen in runs
        self._offerOthers([run for run in runs if run != chosen and chosen in runs])
        self.compare.enabled = self.others.visible = bool(self.ticks)
        model, recipe = session.method
        self.method.text = f"For {MODEL_TITLES[model]} with the {recipe} recipe, as chosen under Train."
        # Findings hold only for the study as it was audited.
        controls.setText(self.findings, self._audited[1] if self._audited[0] is session.study else "")

    @property
    def _chosen(self) -> Path | None:
        return self._results.get(self.result.currentText)

    def _otherResults(self) -> dict[str, Path]:
        places = {"Outside test": _TESTS, "Comparison": _COMPARISONS, "Ablations of": _ABLATIONS}
        found = {
            f"{title} {folder.name}": folder / ABLATED if place == _ABLATIONS else folder
            for title, place in places.items()
            for folder in sorted((self.session.folder / place).glob("[!.]*"))
        }
        return {name: folder for name, folder in found.items() if (folder / REPORT).is_file()}

    def _offerOthers(self, runs: list[Path]) -> None:
        for run in [run for run in self.ticks if run not in runs]:
            self.ticks[run].hide()
            self.ticks.pop(run).deleteLater()
        for run in runs:
            if run not in self.ticks:
                self.ticks[run] = qt.QCheckBox(f"Run {run.name}".replace("&", "&&"))
                self.ticks[run].checked = True
                self._othersLayout.addWidget(self.ticks[run])

    def _open(self) -> None:
        if self._chosen:
            desktop.openOutside(self._chosen / REPORT)

    def _options(self) -> dict[str, Any]:
        model, recipe = self.session.method
        return {"study": self.session.folder, "model": model, "recipe": recipe, "folds": self.folds.value}

    def _audit(self) -> None:
        done = partial(self._onAudited, self.session.study)
        self.session.cohort.submit(Job("auditing.audit_lines", self._options(), "Auditing", done))

    def _onAudited(self, study: object, lines: list[str]) -> None:
        self._audited = study, "\n\n".join(lines)

    def _evaluate(self) -> None:
        if not self.outside.path:
            raise InputError("No outside study is named.", "Import its cases under Cases, then give its folder here.")
        assert self._chosen
        out = self._newFolder(_TESTS, f"run {self._chosen.name} on {Path(self.outside.path).name}")
        arguments = {"model": self._chosen, "study": self.outside.path, "out": out}
        self._submit("evaluating.evaluate", arguments | {"device": self.session.predictions.device}, "Outside test")

    def _compare(self) -> None:
        runs = [self._chosen, *(run for run, tick in self.ticks.items() if tick.checked)]
        assert self._chosen
        out = self._newFolder(_COMPARISONS, f"with run {self._chosen.name}")
        self._submit("comparing.compare", {"runs": runs, "out": out}, "Comparison")

    def _ablate(self) -> None:
        options = self._options()
        # The same options resume in the same folder.
        out = self.session.folder / _ABLATIONS / "{model}, {recipe}, {folds} folds".format(**options)
        self._submit("ablating.ablate", options | {"out": out}, "Ablations")

    def _newFolder(self, place: str, name: str) -> Path:
        home = self.session.folder / place
        return next(folder for number in count(1) if not (folder := home / f"{name} ({number})").exists())

    def _submit(self, name: str, arguments: dict[str, Any], title: str) -> None:
        job = Job(name, arguments, title, lambda _: self.session.say(f"{title}: finished."), answer=False)
        self.session.cohort.submit(job)
