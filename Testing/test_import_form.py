import sqlite3
from contextlib import closing
from types import SimpleNamespace

from .dicom_files import Exam, volume
from .helpers import write_rows
from .host import open_desk
from .test_dicom_volumes import assert_same


def test_slicers_database_becomes_a_study_by_clicking(tmp_path, monkeypatch):
    paths = []
    for date in ("20240305", "20240920"):
        exam = Exam(tmp_path / "files", date=date)
        paths += [*exam.add(4, "t2"), *exam.add(5, "t2"), *exam.add(6, "<b>special")]
    with closing(sqlite3.connect(file := tmp_path / "ctkDICOM.sql")) as database, database:
        database.execute("CREATE TABLE Images (Filename)")
        database.executemany("INSERT INTO Images VALUES (?)", zip(map(str, paths)))
    table = write_rows(tmp_path / "t.csv", [{"patient": "7001", "label": "HCC"}])

    with open_desk(tmp_path) as desk:
        session, form = desk.session, desk.window.open("Cases").importForm
        desk.click(form.database)
        assert "no DICOM database" in session.message.text
        imitation = SimpleNamespace(isOpen=True, isInMemory=False, databaseFilename=str(file))
        monkeypatch.setattr("slicer.dicomDatabase", imitation, raising=False)
        desk.click(form.database)
        form.labels.choose(str(table))
        desk.click(form.start)

        # Until both questions are answered there is no case, and so no study to open.
        for question, option in (("exam", "2024-09-20 (accession A7001240920)"), ("T2", "series 5 (t2)")):
            desk.settle(may_fail=True)
            assert session.study is None and session.message.isError
            form.series.answers["P0001", question].setCurrentText(option)
            if question == "T2":
                form.series.names["<b>special | axial"].text = "extra"
            desk.click(form.series.confirm)
        desk.settle()
        assert (session.caseId, session.case.label, session.study.problems) == ("P0001", "HCC", [])
        assert_same(session.case.scans["T2"], volume(5))
        assert_same(session.case.scans["extra"], volume(6))

        session.edit("P0001", {"label": "cyst"})
        desk.click(form.again)
        desk.settle()
        desk.click(form.overview)
        desk.settle()
        assert session.case.label == "cyst" and "<td>cyst</td>" in desk.opened[0].read_text("utf-8")
