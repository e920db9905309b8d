"""Prompts: PG3D-ViT's prompt for the open case, and an expert's correction of it."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from TumorTransformerLib.files import digest
from TumorTransformerLib.imaging.geometry import Volume
from TumorTransformerLib.imaging.prompts import spatial_prompt
from TumorTransformerLib.learning.runs import MODEL_DESCRIPTION
from TumorTransformerLib.study.edits import store_prompt
from TumorTransformerLib.study.stamps import prompt_path

from . import controls, desktop, scene
from .panel import Panel
from .predictPanel import heatLayer, inPercent
from .session import Session
from .viewer import Focus, Layer, Pane, Viewer, scanLayer
from .worker import Job

SPATIAL = "Spatial prompt"
_ATTENTION = {"both": "both prompts", "spatial": "spatial alone", "anatomical": "anatomical alone", "none": "no prompt"}
_WINDOWS = ("1", "3", "5", "7", "9")
_OPACITY, _THRESHOLD = 0.55, 25


class PromptsPanel(Panel):
    title = "Prompts"

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(session, viewer)
        self.about, self.probabilities, self.change = controls.label(), controls.Bars(), controls.label()
        self.prompted, self.sequence = controls.choice(action=session.changed), controls.choice(action=session.changed)
        self.topShare, self.windowShare = (
            controls.slider(5, self._onTuned, 1, 50),
            controls.slider(33, self._onTuned, 1),
        )
        self.window, self.tuning = controls.choice(_WINDOWS, self._onTuned), controls.label()
        self.use = self.button("Use this prompt", lambda: self._store(self.spatial), "Classify the case with it.")
        self.correct = self.button("Correct in Segment Editor", self._correct, "Paint, then come back here.", True)
        self.revert = self.button("Back to the model's prompt", partial(self._store, None))
        self.promptControls = controls.form(
            ("Class", self.prompted),
            ("Sequence", self.sequence),
            ("Top voxels", self.topShare),
            ("Window", self.window),
            ("Threshold", self.windowShare),
            self.tuning,
            self.correct,
            controls.row(self.use, self.revert),
        )
        self.add(self.about, self.promptControls, self.probabilities.widget, self.change)
        self.volumes: dict[str, Volume] = {}
        self.spatial: Volume | None = None
        self.segmentation: Any = None
        self._settings: tuple[Path | None, dict[str, Any]] = (None, {})
        self._fetched: object = None
        self._heat: dict[str, Layer] = {}
        self._edited: tuple[Path, str, str] | None = None
        self._stored = ""
        self._before: tuple[str, dict[str, float]] = ("", {})

    def refresh(self) -> None:
        session, predictions = self.session, self.session.predictions
        # The user is back from Segment Editor, if ever there.
        self.save()
        self._closeEditor()
        hasPrompts = self._readSettings().get("prompt", "none") != "none" and bool(session.case)
        if hasPrompts:
            predictions.classifyIfNeeded()
        result, maps = predictions.current, predictions.maps
        places = [key[1:3] for key in maps.get("others", ())] if maps and hasPrompts else []
        self.promptControls.visible = bool(places)
        self.about.text = (
            "The prompt is where the classes' averages differ most."
            if places
            else "Classifying…"
            if hasPrompts and predictions.isBusy
            else "Open a case, and choose a PG3D-ViT model under Predict."
        )
        self.probabilities.show(result.probabilities if result and places else {})
        caseId, before = self._before
        earlier = ", ".join(f"{name} {value:.1%}" for name, value in before.items()) * (caseId == session.caseId)
        controls.setText(self.change, earlier and f"Before your last change: {earlier}")
        wanted = None
        if result and places:
            controls.offer(self.prompted, dict.fromkeys(name for name, _ in places))
            controls.offer(self.sequence, dict.fromkeys(name for _, name in places))
            self.revert.enabled = prompt_path(session.folder, session.caseId, self.prompted.currentText).is_file()
            wanted = {
                "out": result.folder,
                "case": session.caseId,
                "place": [self.prompted.currentText, self.sequence.currentText],
            }
        if (wanted, result) != self._fetched:
            self._fetched, self.volumes, self.spatial = (wanted, result), {}, None
            if wanted:
                session.reader.submit(Job("viewing.read_prompt_maps", wanted, done=partial(self._keep, self._fetched)))

    def draw(self, view: Any) -> None:
        if self.spatial is None or self.sequence.currentText not in view.scans:
            super().draw(view)
            return
        volumes, scan, plane = self.volumes, scanLayer(view, self.sequence.currentText), self.viewer.plane or view.plane
        window = (0, max(float(volumes["positive"].voxels.max()), float(volumes["negative"].voxels.max()), 1e-6))
        anatomy = volumes[self._settings[1]["anatomy"]]
        anatomical = Volume(anatomy.voxels * self.spatial.voxels, anatomy.grid)
        panes = [
            Pane(
                f"Average of {self.prompted.currentText}", Layer("Positive average", volumes["positive"], window), plane
            ),
            Pane("Average of the others", Layer("Negative average", volumes["negative"], window), plane),
            Pane("Difference", scan, plane, self._heat["difference"], _OPACITY),
            Pane(SPATIAL, scan, plane, label=Layer(SPATIAL, self.spatial, style="label"), filled=True),
            Pane("Anatomical prompt", Layer("Anatomical prompt", anatomical, window), plane),
            *(
                Pane(f"Attention: {title}", scan, plane, self._heat[f"attention-{kind}"], _OPACITY)
                for kind, title in _ATTENTION.items()
            ),
        ]
        centre, grid = volumes["difference"].peak_mm.tolist(), anatomy.grid
        key = (self.session.caseId, self.prompted.currentText)
        self.viewer.show(
            panes, Focus(key, grid.centre_mm.tolist(), 1.05 * float(grid.size_mm.max()), scan.name, centre), 3
        )

    def save(self) -> None:
        """What was painted in Segment Editor is kept with the case."""
        if self._edited and self.segmentation and scene.isPresent(self.segmentation):
            painted = scene.paintedIn(self.segmentation)
            if _identity(painted) != self._stored:
                self._stored = _identity(painted)
                self._write(*self._edited, painted)

    def _readSettings(self) -> dict[str, Any]:
        if (model := self.session.predictions.model) != self._settings[0]:
            self._settings = (
                model,
                json.loads((model / MODEL_DESCRIPTION).read_bytes())["recipe"]["network"] if model else {},
            )
            if "top_share" in (settings := self._settings[1]):
                controls.offer(
                    self.window, sorted({*_WINDOWS, str(settings["window"])}, key=int), str(settings["window"])
                )
                for slider, name in ((self.topShare, "top_share"), (self.windowShare, "window_share")):
                    with controls.quiet(slider):
                        slider.value = round(100 * settings[name])
        return self._settings[1]

    def _keep(self, fetched: object, volumes: dict[str, Volume]) -> None:
        if fetched == self._fetched:
            # Each fold has a prompt of its own, and this is their majority.
            self.volumes, self.spatial = (
                volumes,
                Volume((volumes["spatial"].voxels >= 0.5).astype(np.uint8), volumes["spatial"].grid),
            )
            kinds = ("difference", *(f"attention-{kind}" for kind in _ATTENTION))
            self._heat = {kind: heatLayer(inPercent(volumes[kind]), _THRESHOLD, kind.capitalize()) for kind in kinds}
            self.tuning.text = (
                "This is your corrected prompt." if self.revert.enabled else "This is the model's prompt."
            )
            self.session.changed()

    def _onTuned(self) -> None:
        if differences := self.volumes.get("difference"):
            top, window, least = self.topShare.value / 100, int(self.window.currentText), self.windowShare.value / 100
            self.spatial = Volume(
                spatial_prompt(differences.voxels, top, window, least).astype(np.uint8), differences.grid
            )
            self.tuning.text = (
                f"The top {top:.0%}, where they fill {least:.0%} of a window of {window}. Not in use yet."
            )
            self.redraw()

    def _store(self, prompt: Volume | None) -> None:
        self._write(self.session.folder, self.session.caseId, self.prompted.currentText, prompt)

    def _write(self, study: Path, caseId: str, className: str, prompt: Volume | None) -> None:
        if result := self.session.predictions.current:
            self._before = caseId, result.probabilities
        store_prompt(study, caseId, className, prompt)
        self.session.refresh()

    def _correct(self) -> None:
        if self.spatial is None:
            return
        self.segmentation = scene.editable(
            self.viewer.node(SPATIAL), self.viewer.node(self.sequence.currentText), "Prompt"
        )
        self._edited = self.session.folder, self.session.caseId, self.prompted.currentText
        self._stored = _identity(scene.paintedIn(self.segmentation))
        desktop.openModule("SegmentEditor")

    def _closeEditor(self) -> None:
        scene.removeNode(self.segmentation)
        self.segmentation = self._edited = None


def _identity(volume: Volume) -> str:
    return digest(volume.content_hash(), volume.grid.to_json())
