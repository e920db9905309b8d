"""The slice views. Panels say what each should show, and this keeps the scene to match."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import slicer

from TumorTransformerLib.imaging.geometry import Volume

from . import desktop, scene

MOST_VIEWS = 12
_FIRST_LAYOUT, _VIEW_GROUP = 73_100, 731
_LEAST_FIELD_MM = 110.0
_HEAT = "TumorTransformer heat"


@dataclass(eq=False)
class Layer:
    name: str
    """Also the node's name. A layer of the same name reuses the node."""
    volume: Volume
    window: Sequence[float] = (0, 1)
    style: Literal["grey", "heat", "label"] = "grey"
    transform: Any = None
    """From the reference's points to this volume's."""
    visibleFrom: float | None = None
    legend: str = ""
    smooth: bool = True

    @property
    def nodeClass(self) -> str:
        kind = "LabelMap" if self.style == "label" else "Vector" if self.volume.voxels.ndim == 4 else "Scalar"
        return f"vtkMRML{kind}VolumeNode"


@dataclass
class Pane:
    title: str
    background: Layer
    plane: str = "Axial"
    foreground: Layer | None = None
    opacity: float = 0.0
    label: Layer | None = None
    filled: bool = False


@dataclass
class Focus:
    key: object
    """The views move only when this changes, so that the user's own zoom outlasts a redraw."""
    centre: Sequence[float]
    fieldMm: float
    slicedLike: str = ""
    """The layer whose slices the views follow; otherwise the first."""
    through: Sequence[float] | None = None
    """A point for the slices to pass through, if not the centre."""

    @classmethod
    def onLesion(cls, caseId: str, view: Any) -> "Focus":
        whole = float(view.scans[view.reference].grid.size_mm.max())
        isPicture = min(view.scans[view.reference].grid.shape) == 1
        if isPicture or not view.kind:
            return cls(caseId, view.scans[view.reference].grid.centre_mm.tolist(), whole, view.reference)
        return cls(caseId, view.centre_mm, min(whole, max(_LEAST_FIELD_MM, 2.5 * max(view.size_mm))), view.reference)


@dataclass
class _Shown:
    node: Any
    transformNode: Any = None
    layer: Layer | None = None


def scanLayer(view: Any, name: str) -> Layer:
    return Layer(name, view.scans[name], view.windows[name], transform=view.transforms.get(name))


def lesionLayer(view: Any) -> Layer | None:
    return Layer("Lesion", view.lesion, style="label") if view.lesion else None


def sequencePanes(view: Any, plane: str, **layers: Any) -> list[Pane]:
    """Each sequence side by side, the reference first."""
    names = sorted(view.scans, key=lambda name: name != view.reference)
    return [Pane(name, scanLayer(view, name), plane or view.plane, **layers) for name in names]


class Viewer:
    def __init__(self) -> None:
        self.plane = ""
        """The user's choice, or empty for the plane that a case was acquired in."""
        self.logics: list[Any] = []
        self._shown: dict[str, _Shown] = {}
        self._heat: Any = None
        self._arranged: object = None
        self._usersLayout: int | None = None

    def node(self, name: str) -> Any:
        return self._shown[name].node

    def show(self, panes: Sequence[Pane], focus: Focus, columns: int = 0) -> None:
        panes = panes[:MOST_VIEWS]
        columns = columns or min(len(panes), math.ceil(math.sqrt(1.5 * len(panes))) - (len(panes) == 4))
        layers = {each.name: each for p in panes for each in (p.background, p.foreground, p.label) if each}
        with desktop.pausedRendering():
            self._layOut(len(panes), columns)
            for name in self._shown.keys() - layers.keys():
                self._remove(name)
            for layer in layers.values():
                self._update(layer)
            for logic, pane in zip(self.logics, panes, strict=False):
                self._fill(logic, pane)
            if (arranged := (focus.key, columns, [pane.plane for pane in panes])) != self._arranged:
                self._arranged = arranged
                guide = self.node(focus.slicedLike if focus.slicedLike in layers else panes[0].background.name)
                for logic, pane in zip(self.logics, panes, strict=False):
                    _aim(logic.GetSliceNode(), pane.plane, guide, focus)

    def jumpTo(self, point: Sequence[float]) -> None:
        for logic in self.logics:
            logic.GetSliceNode().JumpSliceByCentering(*scene.flipped(point))

    def clear(self) -> None:
        for name in list(self._shown):
            self._remove(name)
        scene.removeNode(self._heat)
        self._heat = self._arranged = None

    def close(self) -> None:
        """Slicer stores its layout as it quits, and would not know ours at the next start."""
        self.clear()
        if self._usersLayout is not None and _isOurs(desktop.currentLayout()):
            desktop.showLayout(self._usersLayout)

    def _layOut(self, count: int, columns: int) -> None:
        if not _isOurs(current := desktop.currentLayout()):
            self._usersLayout = current
        names = [f"TT{number + 1}" for number in range(count)]
        views = [
            f'<item><view class="vtkMRMLSliceNode" singletontag="{name}">'
            '<property name="orientation" action="default">Axial</property>'
            '<property name="viewcolor" action="default">#9DB8D2</property>'
            f'<property name="viewgroup" action="default">{_VIEW_GROUP}</property></view></item>'
            for name in names
        ]
        rows = ["".join(views[first : first + columns]) for first in range(0, count, columns)]
        items = "".join(f'<item><layout type="horizontal">{row}</layout></item>' for row in rows)
        number = _FIRST_LAYOUT + count * (MOST_VIEWS + 1) + columns
        self.logics = desktop.showLayout(number, f'<layout type="vertical">{items}</layout>', names)

    def _update(self, layer: Layer) -> None:
        shown = self._shown.get(layer.name)
        # The user may have deleted it, and a sequence may be called like one of our own layers.
        isAlike = shown and shown.layer and (shown.layer.style, shown.layer.nodeClass) == (layer.style, layer.nodeClass)
        if shown and not (isAlike and scene.isPresent(shown.node)):
            self._remove(layer.name)
        if layer.name not in self._shown:
            self._shown[layer.name] = _Shown(scene.addNode(layer.nodeClass, layer.name))
        shown = self._shown[layer.name]
        before, display, shown.layer = shown.layer, shown.node.GetDisplayNode(), layer
        if layer.style == "label":
            display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeLabels")
            display.SetSliceIntersectionThickness(2)
        else:
            display.AutoWindowLevelOff()
            display.SetInterpolate(layer.smooth)
            display.SetAndObserveColorNodeID(
                self._heatColours() if layer.style == "heat" else "vtkMRMLColorTableNodeGrey"
            )
            if before is None or list(before.window) != list(layer.window) or layer.style == "heat":
                display.SetWindowLevelMinMax(*layer.window)
            display.SetApplyThreshold(layer.visibleFrom is not None)
            if layer.visibleFrom is not None:
                display.SetThreshold(layer.visibleFrom, float(np.finfo(np.float32).max))
        if before is None or before.volume is not layer.volume:
            scene.fillVolumeNode(shown.node, layer.volume)
        self._place(shown, layer)
        if layer.legend:
            legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(shown.node)
            legend.SetSaveWithScene(False)
            legend.SetTitleText(layer.legend)
            legend.SetLabelFormat("%.0f")
            legend.SetVisibility(True)

    def _place(self, shown: _Shown, layer: Layer) -> None:
        if layer.transform is None or np.array_equal(layer.transform, np.eye(4)):
            shown.node.SetAndObserveTransformNodeID(None)
            return
        if not scene.isPresent(shown.transformNode):
            shown.transformNode = scene.addNode("vtkMRMLLinearTransformNode", f"Alignment of {layer.name}")
        scene.setTransform(shown.transformNode, np.array(layer.transform))
        shown.node.SetAndObserveTransformNodeID(shown.transformNode.GetID())

    def _heatColours(self) -> str:
        """Red to yellow: unlike Slicer's Iron, its low end cannot be taken for dark tissue."""
        if not scene.isPresent(self._heat):
            self._heat = scene.addNode("vtkMRMLColorTableNode", _HEAT)
            self._heat.SetTypeToUser()
            self._heat.SetNumberOfColors(256)
            with slicer.util.NodeModify(self._heat):
                for level in range(256):
                    self._heat.SetColor(level, str(level), 1.0, level / 255, 0.0, 1.0)
        return str(self._heat.GetID())

    def _fill(self, logic: Any, pane: Pane) -> None:
        composite, sliceNode = logic.GetSliceCompositeNode(), logic.GetSliceNode()
        back, fore, label = (
            each and self.node(each.name).GetID() for each in (pane.background, pane.foreground, pane.label)
        )
        with slicer.util.NodeModify(composite):
            composite.SetBackgroundVolumeID(back)
            composite.SetForegroundVolumeID(fore)
            composite.SetForegroundOpacity(pane.opacity)
            composite.SetLabelVolumeID(label)
            composite.SetLabelOpacity(0.3 if pane.filled else 0.9)
            composite.SetLinkedControl(True)
            composite.SetHotLinkedControl(True)
        sliceNode.SetUseLabelOutline(not pane.filled)
        sliceNode.SetLayoutLabel(pane.title.replace("<", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}"))

    def _remove(self, name: str) -> None:
        shown = self._shown.pop(name)
        scene.removeNode(shown.node)
        scene.removeNode(shown.transformNode)


def _aim(sliceNode: Any, plane: str, guide: Any, focus: Focus) -> None:
    width, height, _ = sliceNode.GetDimensions()
    with slicer.util.NodeModify(sliceNode):
        sliceNode.SetOrientation(plane)
        sliceNode.RotateToVolumePlane(guide)
        perPixel = focus.fieldMm / max(1, min(width, height))
        sliceNode.SetFieldOfView(perPixel * width, perPixel * height, sliceNode.GetFieldOfView()[2])
        sliceNode.SetSliceOrigin(0, 0, 0)
        sliceNode.JumpSliceByCentering(*scene.flipped(focus.centre))
        if focus.through:
            sliceNode.JumpSliceByOffsetting(*scene.flipped(focus.through))


def _isOurs(layout: int | None) -> bool:
    return layout is not None and 0 <= layout - _FIRST_LAYOUT < (MOST_VIEWS + 1) ** 2
