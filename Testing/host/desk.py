"""One sitting at the test host: Slicer starts, the unchanged module is opened, and Slicer quits."""

import importlib.util
import os
import sys
import time
from pathlib import Path

from . import application, imitations, pythonqt

started = application.start()

import slicer  # noqa: E402
from PySide6 import QtCore, QtGui, QtTest, QtWidgets  # noqa: E402

MODULE = Path(__file__).parents[2] / "TumorTransformer" / "TumorTransformer.py"
PANEL_WIDTH = 520
_WAKE_MILLISECONDS = 50


class Desk(QtCore.QObject):
    """`home` holds Slicer's settings and the user's documents. Leaving the context raises what any slot raised."""

    def __init__(self, home, module=MODULE):
        super().__init__()
        self.home, self._module_file = Path(home), module
        self.errors, self.answers, self.opened = [], [], []
        self.module_name, self.logics = "TumorTransformer", started.logics

    def __enter__(self):
        (self.home / "bin").mkdir(parents=True, exist_ok=True)
        # Like Slicer's, this launcher has the interpreter as its child.
        (launcher := self.home / "bin" / "PythonSlicer").write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
        launcher.chmod(0o755)
        self._before = os.environ["PATH"], sys.excepthook
        os.environ["PATH"] = f"{launcher.parent}{os.pathsep}{os.environ['PATH']}"
        started.application.defaultScenePath = str(self.home)
        started.application.settings_file = str(self.home / "Slicer.ini")
        self._imitate_dialogs()

        sys.path.insert(0, str(self._module_file.parent))
        spec = importlib.util.spec_from_file_location("TumorTransformer", self._module_file)
        self.module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        self.description = imitations.qSlicerScriptedLoadableModule()
        self.module.TumorTransformer(pythonqt.wrap(self.description))

        self.main = QtWidgets.QScrollArea()
        self.main.setWidgetResizable(True)
        self.main.resize(PANEL_WIDTH, imitations.VIEWPORT[1])
        self._parent = imitations.module_parent()
        self.main.setWidget(pythonqt.unwrap(self._parent))
        slicer.util.mainWindow = lambda: pythonqt.wrap(self.main)
        slicer.util.selectModule = self.select_module
        slicer.util.getModuleWidget = lambda name: self.widget
        self.widget = self.module.TumorTransformerWidget(self._parent)
        self.widget.setup()
        self.main.show()
        self.main.activateWindow()
        sys.excepthook = lambda kind, error, trace: self.errors.append(error)
        self.widget.enter()
        self.window, self.session = self.widget.window, self.widget.logic.session
        return self

    def __exit__(self, *failure):
        try:
            self.widget.cleanup()
            self.main.close()
            self.main.deleteLater()
            slicer.mrmlScene.Clear(0)
            slicer.app.processEvents()
        finally:
            os.environ["PATH"], sys.excepthook = self._before
            sys.path.remove(str(self._module_file.parent))
            QtGui.QDesktopServices.unsetUrlHandler("file")
        self.check()

    def check(self):
        if self.errors:
            raise self.errors.pop(0)

    def wait(self, condition, seconds=240):
        """Asleep between events, as Slicer is: polling would take a core from the workers."""
        end, alarm = time.monotonic() + seconds, QtCore.QTimer()
        alarm.start(_WAKE_MILLISECONDS)
        while not (value := condition()):
            QtCore.QCoreApplication.processEvents(QtCore.QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
            slicer.app.processEvents()
            self.check()
            assert time.monotonic() < end, f"Timed out. The message line says: {self.window.message.text}"
        return value

    def settle(self, may_fail=False, seconds=240):
        """Until no job is left."""
        self.wait(lambda: not any(worker.current for worker in self.session.workers), seconds)
        assert may_fail or not self.session.message.isError, self.session.message.text

    def click(self, button, *answers):
        """As a user can: only if it is there to click. `answers` go to the file dialogs that it opens."""
        self.answers += map(str, answers)
        assert button.visible and button.enabled, f"'{button.text}' cannot be clicked"
        button.click()
        self.check()

    def press(self, keys, widget=None):
        slicer.app.processEvents()
        QtTest.QTest.keySequence(pythonqt.unwrap(widget) or self.main, QtGui.QKeySequence(keys))
        self.check()

    def select_module(self, name):
        if name != self.module_name:
            (self.widget.enter if name == "TumorTransformer" else self.widget.exit)()
        self.module_name = name

    def open_study(self, folder):
        self.click(self.window.open("Cases").openButton, folder)
        self.wait(lambda: self.session.view or self.session.viewProblem or self.session.message.isError)

    @property
    def views(self):
        """The slice logics on the screen."""
        return [logic for row in started.application.layoutManager().rows for logic in row]

    def load_volume(self, path, name):
        """With Slicer's own reader, as Add Data does."""
        return started.logics["Volumes"].AddArchetypeVolume(str(path), name, 0)

    @QtCore.Slot(QtCore.QUrl)
    def open_url(self, url):
        self.opened.append(Path(url.toLocalFile()))

    def _imitate_dialogs(self):
        dialogs = pythonqt.wrapper_class(QtWidgets.QFileDialog)
        for name in ("getExistingDirectory", "getOpenFileName", "getSaveFileName"):
            setattr(dialogs, name, staticmethod(lambda *_: self.answers.pop(0)))
        QtGui.QDesktopServices.setUrlHandler("file", self, "open_url")
