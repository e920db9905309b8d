"""The panel and its slice views as one picture. Needs Mesa's EGL, for the markups and the legend."""

import slicer
import vtk
from PySide6 import QtCore, QtGui
from vtk.util.numpy_support import vtk_to_numpy

from .desk import PANEL_WIDTH, started
from .imitations import LABEL_HEIGHT, VIEWPORT

_MANAGERS = ("vtkMRMLMarkupsDisplayableManager", "vtkMRMLColorLegendDisplayableManager")


def screenshot(desk, path):
    for _ in range(3):  # nested layouts settle one level a turn
        slicer.app.processEvents()
    panel = desk.main.widget().grab()
    picture = QtGui.QPixmap(max(PANEL_WIDTH, panel.width()) + VIEWPORT[0], max(VIEWPORT[1], panel.height()))
    picture.fill(QtGui.QColor("#efefef"))
    painter = QtGui.QPainter(picture)
    painter.drawPixmap(0, 0, panel)
    rows = started.application.layoutManager().rows
    for row_number, row in enumerate(rows):
        for column, logic in enumerate(row):
            width, height, _ = logic.GetSliceNode().GetDimensions()
            left, top = picture.width() - VIEWPORT[0] + column * width, row_number * (height + LABEL_HEIGHT)
            bar = QtCore.QRect(left, top, width - 2, LABEL_HEIGHT)
            painter.fillRect(bar, QtGui.QColor("#9db8d2"))
            painter.drawText(bar, QtCore.Qt.AlignVCenter, f" {logic.GetSliceNode().GetLayoutLabel()}")
            pixels = _rendered(logic, width, height)
            image = QtGui.QImage(pixels, width, height, 3 * width, QtGui.QImage.Format_RGB888)
            painter.drawImage(left, top + LABEL_HEIGHT, image, 0, 0, width - 2, height)
    painter.end()
    picture.save(str(path))


def _rendered(logic, width, height):
    renderer, window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
    renderer.GetActiveCamera().ParallelProjectionOn()
    window.SetOffScreenRendering(True)
    window.SetSize(width, height)
    window.SetDPI(72)
    window.AddRenderer(renderer)
    interactor = vtk.vtkGenericRenderWindowInteractor()
    interactor.SetRenderWindow(window)
    if layers := logic.GetImageDataConnection():
        mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        mapper.SetInputConnection(layers)
        mapper.SetColorWindow(255)
        mapper.SetColorLevel(127.5)
        actor.SetMapper(mapper)
        actor.GetProperty().SetDisplayLocationToBackground()
        renderer.AddViewProp(actor)
    factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
    factory.SetMRMLApplicationLogic(started.logic)
    for name in _MANAGERS:
        if not factory.IsDisplayableManagerRegistered(name):
            factory.RegisterDisplayableManager(name)
    group = slicer.vtkMRMLDisplayableManagerGroup()
    group.Initialize(factory, renderer)
    group.SetMRMLDisplayableNode(logic.GetSliceNode())
    # The legend's manager takes up only those that are added while it runs.
    for legend in slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode"):
        volume = legend.GetDisplayableNode()
        slicer.mrmlScene.RemoveNode(legend)
        volume.AddAndObserveDisplayNodeID(slicer.mrmlScene.AddNode(legend).GetID())
        legend.Modified()
    window.Render()
    grabber = vtk.vtkWindowToImageFilter()
    grabber.SetInput(window)
    grabber.ReadFrontBufferOff()
    grabber.Update()
    pixels = vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)[::-1].tobytes()
    group.SetMRMLDisplayableNode(None)
    return pixels
