"""Importing DICOM, for `python -m Testing.screenshots`."""

import shutil

import pydicom

from .helpers import shared


def drive(desk, shoot, home):
    """Two real exams, one with a synthetic second copy of its T2 series. Leaves that study open."""
    for patient in ("ProstateX-0000", "ProstateX-0218"):
        shutil.copytree(shared(f"mri/dicom/{patient}"), home / "export" / patient)
    for path in shared("mri/dicom/ProstateX-0218/T2").iterdir():
        image = pydicom.dcmread(path)
        image.SeriesNumber, image.SeriesInstanceUID = 6, "2.25.6"
        image.save_as(home / "export" / path.name)
    form = desk.window.open("Cases").importForm
    form.widget.collapsed, form.study.edit.text = False, str(home / "DICOM study")
    form.source.choose(str(home / "export"))
    shoot("import")
    desk.click(form.start)
    desk.settle()
    desk.wait(lambda: desk.session.view)
    shoot("import-dicom-series")
