"""The whole job through the panels, on synthetic cases. It takes about a minute, and leaves nothing behind."""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from vtk.util.numpy_support import vtk_to_numpy

from TumorTransformerLib.imaging.crop_geometry import WINDOW_SHAPE
from TumorTransformerLib.imaging.geometry import apply

from . import desktop, scene
from .roiPanel import NETWORK, SCAN
from .window import Window
from .worker import Job

_CASES = 12
_MOST_SECONDS = 900


def renderedPixels(logic: Any) -> np.ndarray:
    """A slice view's blended layers, as (row from the bottom, column, RGB)."""
    logic.GetImageDataConnection().GetProducer().Update()
    image = logic.GetImageDataConnection().GetProducer().GetOutput()
    width, height, _ = image.GetDimensions()
    return np.asarray(vtk_to_numpy(image.GetPointData().GetScalars()).reshape(height, width, -1)[..., :3], int)


def overlayPoints(logic: Any) -> np.ndarray:
    """Where a slice view shows the map's warm colours, in LPS."""
    pixels = renderedPixels(logic)
    rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 2] > 40)
    toRas = slicer.util.arrayFromVTKMatrix(logic.GetSliceNode().GetXYToRAS())
    return np.array(scene.flipped(apply(toRas, np.column_stack([columns, rows, 0 * rows]))))


def run(window: Window, test: Any) -> None:
    session, usersStudy, usersModel = window.session, desktop.setting("Study"), window.session.predictions.model
    test.assertIsNone(session.cohort.current, "Wait for the running job, or cancel it.")

    def wait(condition: Callable[[], object]) -> None:
        end = time.monotonic() + _MOST_SECONDS
        while not condition() or any(worker.current for worker in session.workers):
            slicer.app.processEvents()
            time.sleep(0.005)
            test.assertFalse(session.message.isError, session.message.text)
            test.assertLess(time.monotonic(), end, "The step took too long.")

    with tempfile.TemporaryDirectory() as home:
        try:
            session.say()
            _steps(window, Path(home), test, wait)
        finally:
            session.cohort.stop()
            session.closeStudy()
            session.predictions.model = usersModel
            window.panels["Train"].reset()
            desktop.remember("Study", usersStudy)
            if usersStudy:
                session.guarded(session.openStudy)(usersStudy)


def _steps(window: Window, home: Path, test: Any, wait: Callable[[Callable[[], object]], None]) -> None:
    session = window.session
    wait(lambda: True)
    test.assertTrue(window.panels["Setup"].isReady, window.panels["Setup"].status.text)

    test.delayDisplay("Importing synthetic cases")
    session.cohort.submit(Job("samples.sample_study", {"out": home, "cases": _CASES}, "Making synthetic cases"))
    wait(lambda: True)
    form = window.open("Cases").importForm
    form.widget.collapsed = False
    form.source.choose(str(home / "scans"))
    form.study.choose(str(home / "imported"))
    form.start.click()
    wait(lambda: session.view and session.folder == home / "imported")
    test.assertEqual([entry.status for entry in session.entries], ["not aligned"] * _CASES)

    test.delayDisplay("Registering")
    window.open("Registration").alignAll.click()
    wait(lambda: not np.array_equal(session.view.transforms["T2"], np.eye(4)))
    test.assertEqual([entry.status for entry in session.entries], ["ready"] * _CASES)
    centre = np.array(session.view.centre_mm)
    planted = np.array(json.loads((home / "scans" / "truth.json").read_bytes())[session.caseId]["motion"])
    errorMm = np.linalg.norm(apply(np.array(session.view.transforms["T2"]), centre) - apply(planted, centre))
    test.assertLess(errorMm, 1.5, "The planted motion was not undone.")

    test.delayDisplay("Cropping")
    window.open("Train").reset()
    roi = window.open("ROI")
    roi.shown.setCurrentText(NETWORK)
    wait(lambda: roi.preview)
    test.assertEqual(slicer.util.arrayFromVolume(window.viewer.node("T2 crop")).shape, WINDOW_SHAPE)
    roi.shown.setCurrentText(SCAN)

    test.delayDisplay("Training")
    train = window.open("Train")
    train.recipe.setCurrentText("quick")
    train.folds.value, train.settings.text = 2, "epochs=20 members=1"
    train.start.click()
    wait(lambda: len(session.predictions.results) == _CASES)
    test.assertTrue(train.report.visible)
    test.assertEqual([len(fold) for fold in train.curves.losses], [20, 20])

    test.delayDisplay("Predicting")
    predict = window.open("Predict")
    predict.classify.click()
    wait(lambda: session.predictions.maps)
    test.assertAlmostEqual(sum(predict.probabilities.shares.values()), 1, places=5)
    predict.threshold.value = 80
    predict.keySlice.click()
    lesion = session.view.lesion
    inside = apply(lesion.grid.to_lps, np.argwhere(lesion.voxels))
    for logic in window.viewer.logics:
        shown = overlayPoints(logic)
        test.assertGreater(len(shown), 0, "The map is not drawn.")
        distances = [np.linalg.norm(inside - point, axis=1).min() for point in shown[:: 1 + len(shown) // 50]]
        test.assertLess(np.median(distances), 3, "The map is not on the planted lesion.")
    predict.threshold.value = 30
    test.delayDisplay("Passed")
