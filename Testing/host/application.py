"""Starts what the module finds in desktop Slicer: `slicer` with a real MRML scene, `qt` and `ctk`. Once a process."""

import os
import sys
import types
from functools import cache

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")

import slicer
from PySide6 import QtWidgets

from . import api, imitations, pythonqt

_LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
}


@cache
def start():
    qt_application = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
    sys.modules["qt"] = pythonqt.qt_module()
    _module("ctk", ctkCollapsibleButton=pythonqt.wrapper_class(imitations.ctkCollapsibleButton))
    name = "slicer.ScriptedLoadableModule"
    slicer.ScriptedLoadableModule = _module(
        name, **{each: getattr(imitations, each) for each in api.python_names(name)}
    )

    slicer.mrmlScene = scene = slicer.vtkMRMLScene()
    application_logic = slicer.vtkSlicerApplicationLogic()
    application_logic.SetMRMLScene(scene)
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    logics = {name: getattr(slicer, kind)() for name, kind in _LOGICS.items()}
    for name, logic in logics.items():
        logic.SetMRMLApplicationLogic(application_logic)
        application_logic.SetModuleLogic(name, logic)
        logic.SetMRMLScene(scene)
    application = imitations.qSlicerApplication(application_logic)
    slicer.app = pythonqt.wrap(application)

    # slicer-core has a few names that the desktop lacks, and copies slicer.util to the top level.
    allowed = api.python_names("slicer.util")
    for name in vars(slicer.util).keys() & vars(slicer).keys():
        if not name.startswith(("_", "vtk")):
            delattr(slicer, name)
    slicer.util = _module(
        "slicer.util", **{name: value for name, value in vars(slicer.util).items() if name in allowed}
    )
    return types.SimpleNamespace(qt=qt_application, application=application, logic=application_logic, logics=logics)


def _module(name, **members):
    sys.modules[name] = module = types.ModuleType(name)
    vars(module).update(members)
    return module
