"""Train: the options, how long they will take, the curves, and then the report."""

import json
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import qt

from TumorTransformerLib.errors import InputError
from TumorTransformerLib.files import write_json
from TumorTransformerLib.learning.names import DEVICES, MODEL_TITLES, PRECISIONS, RECIPE_NAMES, named_values
from TumorTransformerLib.learning.runs import REPORT, read_losses, summary_of
from TumorTransformerLib.progress import describe_seconds

from . import controls, desktop
from .curves import Curves
from .panel import Panel
from .session import Session
from .viewer import Viewer
from .worker import Job

NEW_RUN = "A new run"
_TRAIN, _ESTIMATE = "training.train", "estimating.estimate"
# Hidden, since `train` begins only in an empty folder.
_OPTIONS = ".options.json"
_SETTLE_MILLISECONDS = 600


class TrainPanel(Panel):
    title, following = "Train", "Predict"

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(session, viewer)
        changed = session.changed
        self.run = controls.choice([NEW_RUN], changed)
        self.model, self.recipe = (
            controls.choice(MODEL_TITLES.values(), changed),
            controls.choice(RECIPE_NAMES, changed),
        )
        self.recipe.toolTip = controls.tooltip(
            "quick: minutes on a laptop. full: for a GPU. paper: as published. auto: by the hardware."
        )
        self.device, self.precision = (
            controls.choice(DEVICES, changed, editable=True),
            controls.choice(PRECISIONS, changed),
        )
        self.folds, self.seed = controls.number(1, 100, 5, changed), controls.number(0, 10**6, 0)
        self.settings = controls.on(controls.field("As in: epochs=100 order=NCH"), "editingFinished()", changed)
        more = controls.section(
            "More options",
            ("Folds", self.folds),
            ("Seed", self.seed),
            ("Precision", self.precision),
            ("Settings", self.settings),
        )
        self.fixed = [self.model, self.recipe, more]
        self.estimate, self.summary = controls.label(), controls.label()
        self.start = self.button("Train", self._train, primary=True)
        self.report = self.button(
            "Open the report", lambda: desktop.openOutside(self._runFolder() / REPORT), primary=True
        )
        self.curves = Curves()
        self.add(
            controls.form(("Run", self.run), ("Model", self.model), ("Recipe", self.recipe), ("Device", self.device))
        )
        self.add(more, self.estimate, self.start, self.curves.widget, self.summary, self.report)
        self._estimatedFor: object = None
        self._shownRun: Path | None = None
        self._studyFolder: Path | None = None
        self._settle = qt.QTimer(self.widget)
        self._settle.setSingleShot(True)
        controls.on(self._settle, "timeout()", session.guarded(self._requestEstimate))

    def options(self) -> dict[str, Any]:
        return {
            "model": list(MODEL_TITLES)[self.model.currentIndex],
            "recipe": self.recipe.currentText,
            "folds": self.folds.value,
            "seed": self.seed.value,
            "precision": self.precision.currentText,
            "settings": named_values(self.settings.text.replace(",", " ").split()),
        }

    def reset(self) -> None:
        """Back to a new run with the default options."""
        controls.offer(self.run, [NEW_RUN])
        self._showOptions(
            {"model": "radioformer", "recipe": "auto", "precision": "auto", "folds": 5, "seed": 0, "settings": {}}
        )
        self.session.changed()

    def refresh(self) -> None:
        session = self.session
        self.widget.enabled = bool(session.study) and not session.isScratch
        runs = session.runs() if session.study else []
        names = [NEW_RUN, *(run.name for run in runs if (run / _OPTIONS).is_file())]
        folder = session.study.folder if session.study else None
        # A study opens on its latest run, so that one which Slicer's closing cut short is at hand.
        controls.offer(self.run, names, names[-1] if folder != self._studyFolder else None)
        self._studyFolder = folder
        run = None if self.run.currentText == NEW_RUN else self._runFolder()
        if run and run != self._shownRun:
            self._showOptions(json.loads((run / _OPTIONS).read_bytes()))
        self._shownRun = run
        session.method = list(MODEL_TITLES)[self.model.currentIndex], self.recipe.currentText
        isFinished, isTraining = bool(run and (run / REPORT).is_file()), session.cohort.runs(_TRAIN)
        for widget in self.fixed:
            widget.enabled = run is None
        self.start.text, self.start.visible, self.start.enabled = (
            "Resume" if run and not isTraining else "Train",
            not isFinished,
            not isTraining,
        )
        self.report.visible, self.estimate.visible = isFinished, not isFinished and not isTraining
        controls.setText(self.summary, summary_of(run) if run and isFinished else "")
        self.progress()
        if self.widget.enabled and not isFinished and not isTraining and self._estimateKey() != self._estimatedFor:
            self._estimatedFor, self.estimate.text = self._estimateKey(), "Estimating the time…"
            self._settle.start(_SETTLE_MILLISECONDS)

    def progress(self) -> None:
        self.curves.show(read_losses(self._shownRun) if self._shownRun else [])

    def leave(self) -> None:
        if self._settle.isActive():
            self._settle.stop()
            self._estimatedFor = None

    def _runFolder(self) -> Path:
        return Path(self.session.folder / "runs" / self.run.currentText)

    def _showOptions(self, options: dict[str, Any]) -> None:
        controls.offer(self.model, MODEL_TITLES.values(), MODEL_TITLES[options["model"]])
        controls.offer(self.recipe, RECIPE_NAMES, options["recipe"])
        controls.offer(self.precision, PRECISIONS, options["precision"])
        with controls.quiet(self.folds):
            self.folds.value, self.seed.value = options["folds"], options["seed"]
        self.settings.text = " ".join(f"{name}={value}" for name, value in options["settings"].items())

    def _estimateKey(self) -> object:
        return (
            self.options() | {"seed": 0},
            self.device.currentText,
            self._shownRun,
            self._studyFolder,
            len(self.session.cases),
        )

    def _requestEstimate(self) -> None:
        arguments = self.options() | {
            "study": self.session.folder,
            "run": self._shownRun,
            "device": self.device.currentText,
        }
        del arguments["seed"]
        show = partial(self._showEstimate, self._estimatedFor)
        self.session.cohort.drop(_ESTIMATE)
        self.session.cohort.submit(Job(_ESTIMATE, arguments, done=show, failed=show))

    def _showEstimate(self, key: object, answer: dict[str, Any] | str) -> None:
        if key == self._estimatedFor:
            self.estimate.text = (
                answer
                if isinstance(answer, str)
                else (
                    f"This will take {describe_seconds(answer['seconds'])}: "
                    f"the {answer['recipe']} recipe, on {answer['compute']}."
                )
            )

    def _train(self) -> None:
        session, options = self.session, self.options()
        if session.cohort.runs(_TRAIN):
            raise InputError("A training is running.", "Wait for it, or cancel it.")
        run = self._shownRun
        if run is None:
            folders = (
                session.folder / "runs" / f"{number} {options['model']}" for number in count(len(session.runs()) + 1)
            )
            run = next(folder for folder in folders if not folder.exists())
            write_json(run / _OPTIONS, options)
            controls.offer(self.run, [NEW_RUN, run.name], run.name)
        self.leave()
        session.cohort.drop(_ESTIMATE)
        if session.cohort.runs(_ESTIMATE) and not session.cohort.waiting:
            session.cohort.stop()  # a slow recipe's rehearsal would hold up the real thing
        self._estimatedFor = None
        arguments = options | {"study": session.folder, "run": run, "device": self.device.currentText}
        done, failed = partial(self._onTrained, session.folder, run), partial(self._onFailed, run)
        session.cohort.submit(Job(_TRAIN, arguments, f"Run {run.name}", done, failed, answer=False))
        session.changed()

    def _onTrained(self, study: Path, run: Path, _: None) -> None:
        self.session.say(f"Run {run.name} is finished.")
        if self.session.study and self.session.folder == study:
            self.session.predictions.choose(run)
            self.session.predictions.classifyAll()

    def _onFailed(self, run: Path, reason: str) -> None:
        self.session.say(reason, True)
        # A run that never began leaves nothing to resume, and its options can be corrected.
        if [path.name for path in run.iterdir()] == [_OPTIONS]:
            (run / _OPTIONS).unlink()
            run.rmdir()
