"""ROI: the lesion's mark, and exactly what the network will see of it."""

from functools import partial
from typing import Any

import numpy as np

from TumorTransformerLib.errors import InputError
from TumorTransformerLib.imaging.crop_geometry import POINT_BOX_MM
from TumorTransformerLib.imaging.display import PLANES
from TumorTransformerLib.imaging.geometry import Volume
from TumorTransformerLib.study.cases import BOX_COLUMNS, POINT_COLUMNS
from TumorTransformerLib.study.edits import mark_cells, original_mark

from . import controls, scene
from .markupEditor import MarkupEditor
from .panel import Panel
from .session import Session
from .viewer import Focus, Layer, Pane, Viewer, lesionLayer, scanLayer, sequencePanes
from .worker import Job

SCAN, NETWORK, TISSUE = "The scan and the box", "What the network sees", "The tissue that scales it"
_PREVIEW = "viewing.preview"
_ABOUT = {
    "mask": "The lesion is a mask, so its box is fixed. A new box or point replaces the mask in this study only.",
    "box": "The lesion is the ellipsoid in this box. Drag the handles to change it.",
    "point": "The lesion is a point, so its size is unknown. Drag a handle to make it a box.",
    "": "No lesion is marked.",
}


class RoiPanel(Panel):
    title, following = "ROI", "Train"

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(session, viewer)
        self.about, self.previewNote = controls.label(), controls.label()
        self.editor = MarkupEditor(self.widget, session.guarded(self._onEdited))
        self.drag = self.button(
            "Draw a box", partial(self._place, self.editor.placeBox), "Click two opposite corners in one view.", True
        )
        self.click = self.button("Click the lesion", partial(self._place, self.editor.placePoint))
        self.marks = controls.choice()
        self.use = self.button("Use", self._useMark, "Draw a segment in Segment Editor, then come back here.")
        self.restore = self.button("Restore the original mark", self._restore)
        self.shown = controls.choice([SCAN, NETWORK, TISSUE], session.changed)
        self.caseControls = controls.form(
            controls.row(self.drag, self.click),
            ("From a segment", controls.row(self.marks, self.use, stretched=0)),
            self.restore,
            ("Show", self.shown),
            self.previewNote,
        )
        self.add(self.about, self.caseControls)
        self._marks: list[scene.SceneMark] = []
        self._boxFor: tuple[object, ...] = ()
        self._previewFor: object = None
        self.preview: Any = None

    def refresh(self) -> None:
        session, view = self.session, self.session.view
        self.caseControls.enabled = view is not None
        size = (
            f" It measures {' x '.join(f'{mm:.0f}' for mm in view.size_mm)}."
            if view and view.kind in ("mask", "box")
            else ""
        )
        unit = " pixels." if view and min(view.scans[view.reference].grid.shape) == 1 else " mm."
        self.about.text = _ABOUT[view.kind] + (size and size[:-1] + unit) if view else "Open a case first."
        self._marks = scene.marksInScene()
        controls.offer(self.marks, [mark.name for mark in self._marks])
        self.use.enabled = bool(self._marks)
        wanted = (session.viewKey, session.method) if view and self.shown.currentText != SCAN else None
        if wanted != self._previewFor:
            self._previewFor, self.preview = wanted, None
            session.single.drop(_PREVIEW)
            if wanted:
                model, recipe = session.method
                arguments = {"study": session.folder, "case": session.caseId, "model": model, "recipe": recipe}
                session.single.submit(Job(_PREVIEW, arguments, "Cropping", partial(self._keepPreview, wanted)))
        controls.setText(self.previewNote, self._describePreview())

    def draw(self, view: Any) -> None:
        focus, plane, preview = Focus.onLesion(self.session.caseId, view), self.viewer.plane, self.preview
        if preview and self.shown.currentText == NETWORK:
            self.leave()
            layers = [Layer(f"{name} crop", crop, preview["windows"][name]) for name, crop in preview["crops"].items()]
            grid = layers[0].volume.grid
            focus = Focus(self._previewFor, grid.centre_mm.tolist(), 1.1 * float(grid.size_mm.max()))
            self.viewer.show([Pane(layer.name, layer, plane or "Axial") for layer in layers], focus)
        elif preview and preview["tissue"]:
            self.leave()
            tissue = Layer("Scaling tissue", preview["tissue"], style="label")
            self.viewer.show(sequencePanes(view, plane, label=tissue, filled=True), focus)
        else:
            planes = PLANES if min(view.scans[view.reference].grid.shape) > 1 else [view.plane]
            scan, lesion = scanLayer(view, view.reference), lesionLayer(view)
            self.viewer.show([Pane(f"{scan.name} {each}", scan, each, label=lesion) for each in planes], focus)
            self._showBox(view)

    def redraw(self) -> None:
        if self.session.view is None:
            self.leave()
        super().redraw()

    def save(self) -> None:
        self.editor.flush()

    def leave(self) -> None:
        self.editor.remove()
        self._boxFor = ()

    def _showBox(self, view: Any) -> None:
        if (wanted := (self.session.caseId, view.kind, view.centre_mm, view.size_mm)) != self._boxFor:
            self._boxFor = wanted
            self.editor.remove()
            if view.kind:
                size = [POINT_BOX_MM] * 3 if view.kind == "point" else view.size_mm
                self.editor.showBox(view.centre_mm, size, locked=view.kind == "mask")

    def _describePreview(self) -> str:
        if not self.preview:
            return ""
        if self.shown.currentText == NETWORK:
            whole = " It gets whole volumes here." * self.preview["whole_volume"]
            return f"The input for the model and recipe that are chosen under Train.{whole}"
        if not self.preview["tissue"]:
            return "This recipe does not scale by tissue."
        return "For sequences scaled by tissue, the median over the coloured voxels becomes 1."

    def _keepPreview(self, wanted: object, preview: Any) -> None:
        if wanted == self._previewFor:
            self.preview = preview

    def _place(self, start: Any) -> None:
        self.shown.currentIndex = 0
        start()

    def _onEdited(self, numbers: np.ndarray) -> None:
        self._mark(mark_cells(BOX_COLUMNS if len(numbers) == len(BOX_COLUMNS) else POINT_COLUMNS, numbers))

    def _mark(self, cells: dict[str, str]) -> None:
        self.session.edit(self.session.caseId, cells)
        self.session.align(self.session.caseId)

    def _useMark(self) -> None:
        session, caseId, mark = self.session, self.session.caseId, self._marks[self.marks.currentIndex].read()
        if isinstance(mark, Volume):
            arguments = {"study": session.folder, "case": caseId, "mask": mark}
            session.single.submit(
                Job("adding.set_mask", arguments, "Storing the segment", lambda _: session.align(caseId))
            )
        else:
            self._mark(mark)

    def _restore(self) -> None:
        if not (cells := original_mark(self.session.folder, self.session.caseId)):
            raise InputError("This case's mark has not been changed here.", "There is nothing to restore.")
        self._mark(cells)
