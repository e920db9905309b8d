"""Scripted readers at the panels. `python -m Testing.panel_readers HOME ROUND ANSWERS` is killed after that many."""

import os
import re
import signal
import sys

import numpy as np

from TumorTransformerLib.reading.rounds import Round

from .host import open_desk
from .scripted_readers import READERS, scripted_answer

KEYS = {"3": "3", "4a": "A", "4b": "B", "4c": "C", "5": "5"}


def sit_down(desk, title, folder, reader):
    panel = desk.window.open(title)
    panel.folder.choose(str(folder))
    panel.reader.setCurrentText(reader)
    desk.click(panel.begin)
    return panel.desk


def draw_box(desk, seat, box):
    """What two clicks in a view leave in the scene."""
    from TumorTransformerPanels import scene

    assert scene.isPlacing()
    low, high = np.reshape(box, (2, 3))
    seat.editor.node.AddControlPoint(scene.flipped((low + high) / 2))
    scene.setBox(seat.editor.node, (low + high) / 2, high - low)
    scene.stopPlacing()


def read_on(desk, study, reader, each_case=lambda seat: None):
    """To the reader's end, by key, going by nothing but the screen and the script."""
    seat = sit_down(desk, "Reader study", study.pack.folder, reader)
    while "finished" not in seat.status.text:
        if seat.lock.visible:
            desk.click(seat.lock)
            continue
        each_case(seat)
        suggested = re.search(r"suggests (\w+)", seat.suggestion.text)
        desk.press(KEYS[scripted_answer(reader, study.items[seat.case.code].cases[0], suggested and suggested[1])])
    desk.click(seat.stop)


def all_that_shows(desk):
    """Every text in the module's visible widgets, and every node's name and file."""
    import slicer
    from PySide6 import QtWidgets

    widgets = [widget for widget in desk.main.findChildren(QtWidgets.QWidget) if widget.isVisible()]
    texts = [str(widget.property(name) or "") for widget in widgets for name in ("text", "toolTip", "currentText")]
    texts += [str(node.GetName()) for node in slicer.mrmlScene.GetNodes()]
    texts += [str(node.GetFileName()) for node in slicer.util.getNodesByClass("vtkMRMLStorageNode")]
    return "\n".join(texts + [logic.GetSliceNode().GetLayoutLabel() for logic in desk.views])


if __name__ == "__main__":
    home, study, left = sys.argv[1], Round.open(sys.argv[2]), iter(range(int(sys.argv[3]), -1, -1))

    def crash_when_due(seat):
        if not next(left):
            print(seat.heading.text, seat.case.code, sep="\n", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    with open_desk(home) as desk:
        for reader in READERS:
            read_on(desk, study, reader, crash_when_due)
