"""Every call that needs desktop Slicer's application. The test host can only imitate these."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
import slicer

_SETTINGS = "TumorTransformer/"


def setting(name: str) -> str:
    return str(slicer.app.userSettings().value(_SETTINGS + name) or "")


def remember(name: str, value: str) -> None:
    settings = slicer.app.userSettings()
    settings.setValue(_SETTINGS + name, value)
    settings.sync()


def documentsFolder() -> Path:
    return Path(slicer.app.defaultScenePath)


def ownPython() -> str:
    return shutil.which("PythonSlicer") or "PythonSlicer"


def startupEnvironment() -> Any:
    """Without Slicer's PYTHONHOME and library paths, which break any other Python."""
    return slicer.app.startupEnvironment()


def mainWindow() -> Any:
    """None in batch mode."""
    return slicer.util.mainWindow()


def openModule(name: str) -> Any:
    """Switch to a module, and return its widget."""
    slicer.util.selectModule(name)
    return slicer.util.getModuleWidget(name)


def currentLayout() -> int | None:
    manager = slicer.app.layoutManager()
    return manager.layout if manager else None


def showLayout(number: int, description: str = "", views: Sequence[str] = ()) -> list[Any]:
    """The slice logics of the named views; none in batch mode."""
    manager = slicer.app.layoutManager()
    if not manager:
        return []
    node = manager.layoutLogic().GetLayoutNode()
    if description and not node.IsLayoutDescription(number):
        node.AddLayoutDescription(number, description)
    if manager.layout != number:
        manager.setLayout(number)
    return [manager.sliceWidget(name).sliceLogic() for name in views]


def pausedRendering() -> Any:
    """A context in which the views show no half-changed scene."""
    return slicer.util.RenderBlocker()


def chooseFolder(title: str, start: str = "") -> str:
    return str(qt.QFileDialog.getExistingDirectory(mainWindow(), title, start))


def chooseFile(title: str, start: str = "", kinds: str = "") -> str:
    return str(qt.QFileDialog.getOpenFileName(mainWindow(), title, start, kinds))


def openOutside(path: Path) -> None:
    """In the user's browser or file manager."""
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))
