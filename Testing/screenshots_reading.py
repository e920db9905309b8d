"""Annotation and Reader study, for `python -m Testing.screenshots`. The readers are scripted, and mean nothing."""

import numpy as np

import TumorTransformerLib as library
from TumorTransformerLib.jobs.viewing import view_case

from .helpers import shared
from .panel_readers import draw_box, sit_down


def drive(desk, shoot, home):
    """Needs an open study with a chosen model, and leaves none open."""
    panel = desk.window.open("Reader study")
    panel.setup.collapsed, panel.readers.text, panel.newFolder.edit.text = False, "R1, R2", str(home / "reader study")
    panel.reference.currentText, panel.endpoint.currentText = "panel", "accuracy"
    panel.perCategory.value, panel.maps.checked = 1, True
    shoot("reader study")
    desk.click(panel.create)
    desk.settle()
    seat = sit_down(desk, "Reader study", home / "reader study", "R1")
    shoot("reader-study-unaided")
    while seat.case:
        desk.click(next(iter(seat.choices.values())))
    desk.click(seat.lock)
    shoot("reader-study-aided")
    desk.click(seat.stop)
    _annotate(desk, shoot, home)


def _annotate(desk, shoot, home):
    study = library.import_study(shared("breast-ultrasound"), home / "breast", classes=["4c"])
    desk.session.openStudy(study.folder, study.cases[0].id)
    panel = desk.window.open("Annotation")
    panel.setup.collapsed, panel.readers.text, panel.newFolder.edit.text = False, "R1, R2", str(home / "annotation")
    desk.click(panel.create)
    desk.settle()
    annotation = panel.round
    for reader, key in (("R1", "B"), ("R2", "C")):
        seat = sit_down(desk, "Annotation", annotation.folder, reader)
        while seat.case.code != "01":
            desk.press("PgDown")
        item = annotation.items["01"]
        lesion = view_case(study.folder, item.cases[0])
        draw_box(desk, seat, item.mm_per_unit * (lesion.centre_mm + np.outer([-0.5, 0.5], lesion.size_mm)))
        seat.checklist.collapsed = False
        desk.click(seat.ticks["irregular"])
        desk.wait(lambda seat=seat: seat.reading.answer.box)
        shoot("annotation-reader")
        desk.press(key)
        desk.click(seat.stop)
    panel.folder.choose(str(annotation.folder))
    shoot("annotation")
    desk.click(panel.referee)
    shoot("annotation-referee")
    desk.click(panel.desk.stop)
