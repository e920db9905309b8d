"""Between Slicer's nodes and the library's volumes. RAS appears only here."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from TumorTransformerLib.errors import InputError
from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume, apply, translation
from TumorTransformerLib.study.cases import BOX_COLUMNS, POINT_COLUMNS
from TumorTransformerLib.study.edits import mark_cells

_FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])  # LPS to RAS, and back
_OTHER_ORDER = [2, 1, 0, 3]  # kji to ijk, and back
_OURS = "TumorTransformer"
_SHOWN_TYPES = (np.uint8, np.int16, np.uint16, np.float32)


class EmptySegment(InputError):
    pass


@dataclass(frozen=True)
class SceneMark:
    """Something in the scene that can mark a lesion. `read` gives a mask, or the cells of a box or point."""

    name: str
    read: Callable[[], Volume | dict[str, str]]


def flipped(point: Any) -> list[float]:
    return list(apply(_FLIP, point).tolist())


def addNode(kind: str, name: str) -> Any:
    """A node that only shows what the study holds, and so is not saved with the scene."""
    node = slicer.mrmlScene.AddNewNodeByClass(kind, name)
    node.SetAttribute(_OURS, "1")
    node.SetSaveWithScene(False)
    if node.IsA("vtkMRMLDisplayableNode") and not node.IsA("vtkMRMLTransformNode"):
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetSaveWithScene(False)
    return node


def isPresent(node: Any) -> bool:
    """The user may delete any node, or close the scene."""
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def removeNode(node: Any) -> None:
    if isPresent(node):
        displays = range(node.GetNumberOfDisplayNodes()) if node.IsA("vtkMRMLDisplayableNode") else ()
        for each in [*(node.GetNthDisplayNode(number) for number in displays), node]:
            if each is not None:
                slicer.mrmlScene.RemoveNode(each)


def usersNodes(kind: str) -> list[Any]:
    nodes = slicer.util.getNodesByClass(kind)
    return [node for node in nodes if not node.GetAttribute(_OURS) and not node.GetHideFromEditors()]


def fillVolumeNode(node: Any, volume: Volume) -> None:
    """The node shares the array's memory. Colours are a last axis."""
    kind = volume.voxels.dtype if volume.voxels.dtype in _SHOWN_TYPES else np.float32
    image = vtk.vtkImageData()
    image.SetDimensions(*volume.grid.shape[::-1])
    values = np.ascontiguousarray(volume.voxels, kind).reshape(-1, *volume.voxels.shape[3:])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(values))
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(_FLIP @ volume.grid.to_lps[:, _OTHER_ORDER]))
    node.SetAndObserveImageData(image)


def setTransform(node: Any, fixedToMoving: np.ndarray) -> None:
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(_FLIP @ np.linalg.inv(fixedToMoving) @ _FLIP))


def volumeOf(node: Any) -> Volume:
    """Where it is shown, under any transform."""
    if node.GetImageData() is None:
        raise InputError(f"{node.GetName()} holds no image.", "Choose another volume.")
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    voxels = slicer.util.arrayFromVolume(node)
    return _placed(voxels[..., :3].mean(axis=-1, dtype=np.float32) if voxels.ndim == 4 else voxels.copy(), node, matrix)


def segmentOf(node: Any, segmentId: str) -> Volume:
    image, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    node.CreateBinaryLabelmapRepresentation()
    node.GetBinaryLabelmapRepresentation(segmentId, image)
    if image.IsEmpty() or image.GetPointData().GetScalars() is None:
        raise EmptySegment("The segment is empty.", "Draw it in Segment Editor, or choose another.")
    image.GetImageToWorldMatrix(matrix)
    voxels = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    return _placed((voxels > 0).astype(np.uint8), node, matrix, image.GetExtent()[::2])


def editable(labels: Any, source: Any, name: str) -> Any:
    """A label map as a segmentation on its own grid, chosen in Segment Editor."""
    node = addNode("vtkMRMLSegmentationNode", name)
    node.SetReferenceImageGeometryParameterFromVolumeNode(labels)
    if slicer.util.arrayFromVolume(labels).any():
        slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(labels, node)
    else:
        node.GetSegmentation().AddEmptySegment()
    segmentId = node.GetSegmentation().GetNthSegmentID(0)
    node.GetSegmentation().GetSegment(segmentId).SetName(name)
    editor = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
    if editor is None:
        (editor := slicer.vtkMRMLSegmentEditorNode()).SetSingletonTag("SegmentEditor")
        editor = slicer.mrmlScene.AddNode(editor)
    editor.SetAndObserveSegmentationNode(node)
    editor.SetAndObserveSourceVolumeNode(source)
    editor.SetSelectedSegmentID(segmentId)
    return node


def paintedIn(node: Any) -> Volume:
    """Its first segment, which may have been erased."""
    if node.GetSegmentation().GetNumberOfSegments():
        with suppress(EmptySegment):
            return segmentOf(node, node.GetSegmentation().GetNthSegmentID(0))
    return Volume(np.zeros((1, 1, 1), np.uint8), Grid.centred((0, 0, 0), AXIAL, 1.0, 1))


def boxOf(node: Any) -> np.ndarray:
    """Low then high corner in LPS. A turned box gives the bounds of the ellipsoid inside it, which is the lesion."""
    toLps = _FLIP @ slicer.util.arrayFromVTKMatrix(node.GetObjectToWorldMatrix())
    half = np.linalg.norm(toLps[:3, :3] * node.GetSize(), axis=1) / 2
    return np.concatenate([toLps[:3, 3] - half, toLps[:3, 3] + half])


def setBox(node: Any, centre: Any, size: Any) -> None:
    node.SetAndObserveObjectToNodeMatrix(slicer.util.vtkMatrixFromArray(translation(flipped(centre))))
    node.SetCenter(flipped(centre))
    node.SetSize(*size)


def pointOf(node: Any, number: int = 0) -> np.ndarray:
    position = [0.0] * 3
    node.GetNthControlPointPositionWorld(number, position)
    return np.array(flipped(position))


def marksInScene() -> list[SceneMark]:
    marks = []
    for node in usersNodes("vtkMRMLSegmentationNode"):
        for segmentId in node.GetSegmentation().GetSegmentIDs():
            name = f"{node.GetName()}: {node.GetSegmentation().GetSegment(segmentId).GetName()}"
            marks.append(SceneMark(name, partial(segmentOf, node, segmentId)))
    for node in usersNodes("vtkMRMLLabelMapVolumeNode"):
        marks.append(SceneMark(f"{node.GetName()} (all labels)", partial(volumeOf, node)))
    for node in usersNodes("vtkMRMLMarkupsROINode"):
        marks.append(SceneMark(f"{node.GetName()} (box)", partial(_cells, BOX_COLUMNS, boxOf, node)))
    for node in usersNodes("vtkMRMLMarkupsFiducialNode"):
        for number in range(node.GetNumberOfDefinedControlPoints()):
            name = f"{node.GetNthControlPointLabel(number)} (point)"
            marks.append(SceneMark(name, partial(_cells, POINT_COLUMNS, pointOf, node, number)))
    return marks


def startPlacing(node: Any) -> None:
    """The next clicks in a view place this markup."""
    selection = slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
    selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
    selection.SetActivePlaceNodeID(node.GetID())
    _interaction().SwitchToSinglePlaceMode()


def stopPlacing() -> None:
    _interaction().SwitchToViewTransformMode()


def isPlacing() -> bool:
    return bool(_interaction().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.Place)


def _interaction() -> Any:
    return slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")


def _cells(columns: tuple[str, ...], read: Callable[..., np.ndarray], *what: Any) -> dict[str, str]:
    return mark_cells(columns, read(*what))


def _placed(voxels: np.ndarray, node: Any, ijkToRas: Any, firstIjk: Any = (0, 0, 0)) -> Volume:
    toWorld, parent = vtk.vtkMatrix4x4(), node.GetParentTransformNode()
    if parent and not parent.IsTransformToWorldLinear():
        raise InputError(f"{node.GetName()} is under a non-linear transform.", "Harden that transform first.")
    if parent:
        parent.GetMatrixTransformToWorld(toWorld)
    toRas = slicer.util.arrayFromVTKMatrix(toWorld) @ slicer.util.arrayFromVTKMatrix(ijkToRas) @ translation(firstIjk)
    return Volume(voxels, Grid(voxels.shape, (_FLIP @ toRas)[:, _OTHER_ORDER]))
