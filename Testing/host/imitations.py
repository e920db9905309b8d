"""The desktop classes that slicer-core lacks. Each has its original's name, by which api.json limits it."""

import os
import unittest
from xml.etree import ElementTree

import slicer
import vtk
from PySide6 import QtCore, QtGui, QtWidgets

from .pythonqt import wrap

VIEWPORT = (960, 760)
LABEL_HEIGHT = 20


class ctkCollapsibleButton(QtWidgets.QAbstractButton):
    contentsCollapsed = QtCore.Signal(bool)
    _HEADER = 26

    def __init__(self):
        super().__init__()
        self._collapsed, self._hidden = False, []
        self.setContentsMargins(0, self._HEADER, 0, 0)

    @property
    def collapsed(self):
        return self._collapsed

    @collapsed.setter
    def collapsed(self, value):
        if value == self._collapsed:
            return
        self._collapsed = value
        if value:
            children = self.findChildren(QtWidgets.QWidget, options=QtCore.Qt.FindDirectChildrenOnly)
            self._hidden = [
                c for c in children if not (c.isHidden() and c.testAttribute(QtCore.Qt.WA_WState_ExplicitShowHide))
            ]
        for child in self._hidden:
            child.setVisible(not value)
        self.setMaximumHeight(self._HEADER if value else 2**24 - 1)
        self.contentsCollapsed.emit(value)

    def paintEvent(self, event):
        painter, header = QtGui.QPainter(self), QtCore.QRect(0, 0, self.width(), self._HEADER - 2)
        painter.fillRect(header, QtGui.QColor("#dcdcdc"))
        painter.drawText(header, QtCore.Qt.AlignVCenter, f" {'▸' if self._collapsed else '▾'} {self.text()}")


class qSlicerScriptedLoadableModule(QtCore.QObject):
    pass


class qMRMLSliceWidget(QtCore.QObject):
    def __init__(self, node, application_logic):
        super().__init__()
        self._logic = slicer.vtkMRMLSliceLogic()
        self._logic.SetMRMLApplicationLogic(application_logic)
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self._logic.SetSliceNode(node)

    def sliceLogic(self):
        return self._logic


class qSlicerLayoutManager(QtCore.QObject):
    """Slicer's own layout logic reads the description and makes the view nodes."""

    def __init__(self, application_logic):
        super().__init__()
        self._application_logic, self._widgets, self._logics = application_logic, {}, vtk.vtkCollection()
        self._layout_logic = slicer.vtkMRMLLayoutLogic()
        self._layout_logic.SetMRMLScene(slicer.mrmlScene)
        application_logic.SetSliceLogics(self._logics)
        self.rows = []
        self.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)

    @property
    def layout(self):
        return self._layout_logic.GetLayoutNode().GetViewArrangement()

    def layoutLogic(self):
        return self._layout_logic

    def setLayout(self, number):
        node = self._layout_logic.GetLayoutNode()
        if not node.GetLayoutDescription(number):  # as after closing the scene
            number = node.SlicerLayoutOneUpRedSliceView
        node.SetViewArrangement(number)
        root = ElementTree.fromstring(node.GetLayoutDescription(number))
        rows = [row for row in root.iter("layout") if row.get("type") == "horizontal"]
        self.rows = [[self._view(view.get("singletontag")) for view in row.iter("view")] for row in rows]
        for row in self.rows:
            for logic in row:
                logic.ResizeSliceNode(VIEWPORT[0] // len(row), VIEWPORT[1] // len(rows) - LABEL_HEIGHT)

    def sliceWidget(self, name):
        return self._widgets.get(name)

    def _view(self, name):
        if name not in self._widgets:
            node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")
            self._widgets[name] = qMRMLSliceWidget(node, self._application_logic)
            self._logics.AddItem(self._widgets[name].sliceLogic())
        return self._widgets[name].sliceLogic()


class qSlicerApplication(QtCore.QObject):
    def __init__(self, application_logic):
        super().__init__()
        self._manager, self._logic = qSlicerLayoutManager(application_logic), application_logic
        self.defaultScenePath, self.settings_file, self._settings = "", "", None

    def userSettings(self):
        if self._settings is None or self._settings.fileName() != self.settings_file:
            self._settings = QtCore.QSettings(self.settings_file, QtCore.QSettings.IniFormat)
        return self._settings

    def startupEnvironment(self):
        environment = QtCore.QProcessEnvironment()
        for name, value in os.environ.items():
            environment.insert(name, value)
        return environment

    def layoutManager(self):
        return self._manager

    def applicationLogic(self):
        return self._logic

    def processEvents(self):
        QtWidgets.QApplication.processEvents()
        QtCore.QCoreApplication.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)

    def pauseRender(self):
        """Nothing is rendered until a test asks."""

    resumeRender = pauseRender


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        """Slicer adds its developer section here."""


class ScriptedLoadableModuleLogic:
    pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        print(message, flush=True)

    def runTest(self):
        for name in dir(self):
            if "test" in name and callable(getattr(self, name)):
                getattr(self, name)()


def module_parent():
    holder = QtWidgets.QWidget()
    QtWidgets.QVBoxLayout(holder)
    return wrap(holder)
