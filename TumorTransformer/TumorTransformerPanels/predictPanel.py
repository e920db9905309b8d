"""Predict: probabilities, each sequence's share, and the map over the scans."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import qt

from TumorTransformerLib.imaging.display import PLANES
from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume
from TumorTransformerLib.learning.names import DEVICES
from TumorTransformerLib.learning.runs import MODEL, is_model

from . import controls, desktop
from .panel import Panel
from .session import Session
from .viewer import Focus, Layer, Pane, Viewer, lesionLayer, scanLayer, sequencePanes
from .worker import Job

MAP, ALL_SEQUENCES, ATTENTION = "Map", "All sequences", "Attention"


def heatLayer(percent: Volume, threshold: float, name: str = MAP) -> Layer:
    return Layer(name, percent, (0, 100), "heat", visibleFrom=max(threshold, 0.5), legend="% of peak" * (name == MAP))


def inPercent(volume: Volume) -> Volume:
    return Volume(100 * volume.voxels / np.float32(max(float(volume.voxels.max()), 1e-12)), volume.grid)


@lru_cache(1)
def _filledBox(box: tuple[float, ...]) -> Volume:
    low, high = np.array([0, box[1], box[0]]), np.array([0, box[3], box[2]])
    grid = Grid.centred(((low + high) / 2)[::-1], AXIAL, np.maximum(high - low, 1), 1).grown((0, 1, 1))
    return Volume(np.pad(np.ones((1, 1, 1), np.uint8), ((0, 0), (1, 1), (1, 1))), grid)


class PredictPanel(Panel):
    title = "Predict"

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(session, viewer)
        predictions = session.predictions
        self.model = controls.choice(action=session.guarded(self._onModel))
        self.browse = self.button("Other…", self._browse)
        self.device = controls.choice(DEVICES, editable=True)
        controls.on(self.device, "currentTextChanged(QString)", self._onDevice)
        self.classify = self.button("Classify this case", predictions.classifyCase, primary=True)
        self.classifyAll = self.button("Classify all", predictions.classifyAll, "Fills the worklist.")
        self.automatic = qt.QCheckBox("Classify each case as it opens")
        self.automatic.checked = True
        self.verdict, self.remarks = controls.label(), controls.label()
        self.verdict.setStyleSheet("font-weight: bold")
        self.probabilities, self.shares = controls.Bars(), controls.Bars()
        self.keySlice = self.button("Go to the key slice", self._jump, "Where the map is strongest.")
        self.kind, self.over = controls.choice(action=self.redraw), controls.choice(action=self.redraw)
        self.opacity, self.threshold = controls.slider(50, self.redraw), controls.slider(30, self.redraw)
        self.mapControls = controls.form(
            controls.label("Each sequence's share of the evidence:"),
            self.shares.widget,
            ("Map", self.kind),
            ("Over", self.over),
            ("Opacity", self.opacity),
            ("Threshold", self.threshold),
            self.keySlice,
        )
        self.withMaps = qt.QCheckBox("With maps and pictures")
        self.withDicom = qt.QCheckBox("As DICOM too, for cases that came from DICOM")
        self.export = self.button("Write all predictions to a folder…", self._export)
        self.exportSection = controls.section("Export", self.withMaps, self.withDicom, self.export)
        self.add(controls.form(("Model", controls.row(self.model, self.browse, stretched=0)), ("Device", self.device)))
        self.add(controls.row(self.classify, self.classifyAll), self.automatic, self.verdict, self.probabilities.widget)
        self.add(self.remarks, self.mapControls, self.exportSection)
        self._models: list[Path | None] = []
        self._shownMaps: Any = None
        self._scaled: tuple[Any, Any] = (None, None)

    def refresh(self) -> None:
        session, predictions = self.session, self.session.predictions
        self._offerModels()
        self.classify.enabled = bool(session.case and predictions.model)
        self.classifyAll.enabled = self.export.enabled = bool(session.study and predictions.model)
        if self.automatic.checked:
            predictions.classifyIfNeeded()
        result, maps = predictions.current, predictions.maps
        waiting = "Classifying…" if predictions.isBusy else "No prediction for this case as it stands."
        self.verdict.text = (
            result.headline if result else waiting if predictions.model else "Train a model, or choose one."
        )
        self.probabilities.show(result.probabilities if result else {})
        malignancy = result.cells.get("malignancy") if result else None
        self.verdict.text += f". Probability of malignancy: {float(malignancy):.0%}" if malignancy else ""
        controls.setText(self.remarks, result.remarks if result else "")
        self.mapControls.visible = bool(maps)
        self.shares.show(maps["sequences"] if maps else {})
        if maps and maps is not self._shownMaps:
            kinds = [*(f"Evidence for {name}" for name in maps["evidence"]), ATTENTION]
            controls.offer(
                self.kind, kinds, ATTENTION if self.kind.currentText == ATTENTION else f"Evidence for {maps['class']}"
            )
        self._shownMaps = maps
        if session.view:
            controls.offer(self.over, [ALL_SEQUENCES, *session.view.scans])

    def draw(self, view: Any) -> None:
        layers: dict[str, Any] = {"label": lesionLayer(view)}
        if (result := self.session.predictions.current) and "x_min" in result.cells:
            box = tuple(float(result.cells[column]) for column in ("x_min", "y_min", "x_max", "y_max"))
            layers["label"] = Layer("Found box", _filledBox(box), style="label")
        if (volume := self._map()) is not None:
            heat = heatLayer(volume, self.threshold.value)
            layers |= {"foreground": heat, "opacity": self.opacity.value / 100}
        if self.over.currentIndex > 0 and (name := self.over.currentText) in view.scans:
            panes = [Pane(f"{name} {plane}", scanLayer(view, name), plane, **layers) for plane in PLANES]
        else:
            panes = sequencePanes(view, self.viewer.plane, **layers)
        self.viewer.show(panes, Focus.onLesion(self.session.caseId, view))

    def _map(self) -> Volume | None:
        if not (maps := self._shownMaps):
            return None
        chosen = [*maps["evidence"].values(), maps["attention"]][self.kind.currentIndex]
        if self._scaled[0] is not chosen:
            self._scaled = chosen, inPercent(chosen)
        return self._scaled[1]

    def _jump(self) -> None:
        if (volume := self._map()) is not None:
            self.viewer.jumpTo(volume.peak_mm.tolist())

    def _offerModels(self) -> None:
        chosen = self.session.predictions.model
        own = [run / MODEL for run in self.session.runs() if is_model(run / MODEL)] if self.session.study else []
        self._models = list(dict.fromkeys([*own, chosen]))
        names = [
            "None" if path is None else f"Run {path.parent.name}" if path in own else str(path) for path in self._models
        ]
        controls.offer(self.model, names, names[self._models.index(chosen)])

    def _onModel(self) -> None:
        if path := self._models[self.model.currentIndex]:
            self.session.predictions.choose(path)

    def _onDevice(self) -> None:
        self.session.predictions.device = self.device.currentText.strip()

    def _browse(self) -> None:
        if folder := desktop.chooseFolder("A model, or the run that holds it"):
            self.session.predictions.choose(folder)

    def _export(self) -> None:
        if out := desktop.chooseFolder("An empty folder for the predictions"):
            arguments = self.session.predictions.arguments() | {
                "out": out,
                "maps": self.withMaps.checked,
                "dicom": self.withDicom.checked,
            }
            job = Job("predicting.predict", arguments, "Writing predictions", answer=False)
            job.done = lambda _: self.session.say(f"The predictions are in {out}.")
            self.session.cohort.submit(job)
