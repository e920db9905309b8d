"""A box or a point that the user places and drags in the views."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import qt
import slicer

from . import controls, scene

_SETTLE_MILLISECONDS = 300
_LEAST_CHANGE_MM = 0.05


class MarkupEditor:
    """Once the user has let go, `edited` gets a point's three LPS numbers or a box's six."""

    def __init__(self, owner: Any, edited: Callable[[np.ndarray], None]) -> None:
        self._edited = edited
        self.node: Any = None
        self._observer = 0
        self._shown: np.ndarray | None = None
        self._settle = qt.QTimer(owner)
        self._settle.setSingleShot(True)
        controls.on(self._settle, "timeout()", self._onSettled)

    def showBox(self, centre: Sequence[float], size: Sequence[float], locked: bool = False) -> None:
        self._create("vtkMRMLMarkupsROINode")
        scene.setBox(self.node, centre, size)
        self.node.SetLocked(locked)
        self.node.GetDisplayNode().SetHandlesInteractive(not locked)
        self._shown = scene.boxOf(self.node)

    def placeBox(self) -> None:
        self._create("vtkMRMLMarkupsROINode")
        scene.startPlacing(self.node)

    def placePoint(self) -> None:
        self._create("vtkMRMLMarkupsFiducialNode")
        scene.startPlacing(self.node)

    def flush(self) -> None:
        """Report an edit that has not settled yet."""
        self._settle.stop()
        if self.node is None or scene.isPlacing() or not self.node.GetNumberOfDefinedControlPoints():
            return
        numbers = scene.boxOf(self.node) if self.node.IsA("vtkMRMLMarkupsROINode") else scene.pointOf(self.node)
        if self._shown is None or np.abs(numbers - self._shown).max() > _LEAST_CHANGE_MM:
            self._shown = numbers
            self._edited(numbers)

    def remove(self) -> None:
        self._settle.stop()
        if self.node is not None:
            if self._shown is None:
                scene.stopPlacing()
            self.node.RemoveObserver(self._observer)
            scene.removeNode(self.node)
        self.node = self._shown = None

    def _create(self, kind: str) -> None:
        self.remove()
        self.node = scene.addNode(kind, "Lesion box")
        display = self.node.GetDisplayNode()
        display.SetSelectedColor(1.0, 0.8, 0.1)
        display.FillVisibilityOff()
        display.PropertiesLabelVisibilityOff()
        display.PointLabelsVisibilityOff()
        display.SetRotationHandleVisibility(False)
        self._observer = self.node.AddObserver(slicer.vtkMRMLMarkupsNode.PointModifiedEvent, self._onMoved)

    def _onMoved(self, *_: object) -> None:
        self._settle.start(_SETTLE_MILLISECONDS)

    def _onSettled(self) -> None:
        if scene.isPlacing() or qt.QApplication.mouseButtons() != qt.Qt.NoButton:
            self._onMoved()
        else:
            self.flush()
