import shutil
import signal

import pytest
from PIL import Image

from TumorTransformerLib.reading.answers import progress_of
from TumorTransformerLib.reading.rounds import Round

from .helpers import python, rows_of
from .host import open_desk
from .independent_statistics import check_report
from .panel_readers import all_that_shows, draw_box, read_on, sit_down
from .scripted_readers import NODULE, NODULE_MM, READERS, cohort, picture_study, planned


def test_five_readers_killed_midway_lose_nothing_see_no_label_and_get_the_right_report(tmp_path):
    rows, home = cohort(15), tmp_path / "home"
    source = picture_study(tmp_path, rows)
    study = planned(source, tmp_path / "round")
    with open_desk(home) as desk:
        killed = python("-m", "Testing.panel_readers", home / "first", study.folder, 80)
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        assert [each.read for each in progress_of(study.pack)] == [30, 30, 20, 0, 0]

        # The coordinator has the study open, with its telling IDs, and hands over the keyboard.
        desk.open_study(source)
        assert "secret" in all_that_shows(desk)
        seat = sit_down(desk, "Reader study", study.folder, "R3")
        assert [seat.heading.text, seat.case.code] == killed.stdout.splitlines()[-2:]
        assert seat.heading.text == "R3, pass 2 of 2, aided, case 6 of 15"
        desk.click(seat.stop)

        def look(seat):
            shown, aided = all_that_shows(desk), ", aided" in seat.heading.text
            assert not any(word in shown for word in ("secret", "malignant", "benign"))
            assert ("suggests" in shown) == aided and sum(each.enabled for each in desk.window.switches.values()) == 1
            assert desk.views[0].GetSliceCompositeNode().GetForegroundVolumeID() is None
            # The marker is the same for every case. Only an aided pass has the model's box as well.
            assert len({*seat.case.panes[0].label.volume.voxels.ravel()}) == 2 + aided

        for reader in READERS:
            read_on(desk, study, reader, look)
        assert "secret" not in all_that_shows(desk) and not desk.window.panel.running.visible
        desk.window.panel.folder.choose(str(study.folder))
        desk.click(desk.window.panel.report)
        desk.wait(lambda: desk.opened)
    assert desk.opened == [study.folder / "report/report.html"]
    check_report(study.folder / "report", rows)
    assert all(float(row["seconds"]) > 0 for row in rows_of(study.folder / "report/answers.csv"))


def test_annotation_from_set_up_to_an_agreed_study_by_clicking(tmp_path):
    with open_desk(tmp_path / "home") as desk:
        study = picture_study(tmp_path, cohort(2))
        for number, path in enumerate((tmp_path / "source").glob("*.png")):
            Image.new("RGB", (48, 30), (200, number, 30)).save(path)
        desk.open_study(study)
        panel = desk.window.open("Annotation")
        panel.setup.collapsed, panel.readers.text, panel.newFolder.edit.text = False, "A, B", str(tmp_path / "round")
        desk.click(panel.create)
        desk.wait(lambda: panel.round)
        copy = shutil.copytree(panel.pack.folder, tmp_path / "copy")

        telling = desk.load_volume(panel.pack.image_path("1", 0), "secret_3")
        assert sit_down(desk, "Annotation", copy, "A") is None and "other data" in desk.window.message.text
        telling.GetScene().RemoveNode(telling)
        seat = sit_down(desk, "Annotation", copy, "A")
        layers = desk.views[0].GetImageDataConnection().GetProducer()
        layers.Update()
        red, _, blue = (layers.GetOutput().GetScalarComponentAsFloat(400, 300, 0, colour) for colour in range(3))
        assert (red, blue) == pytest.approx((200, 30), abs=1)
        desk.press("3")
        assert "no box yet" in desk.window.message.text
        draw_box(desk, seat, NODULE_MM)
        seat.checklist.collapsed = False
        desk.click(seat.ticks["spiculated"])
        assert "rule set: 4b" in seat.rule.text
        desk.press("PgDown")
        desk.press("PgUp")
        desk.click(seat.stop)

        for reader, folder, keys in (
            ("A", copy, {"1": "B", "2": "3"}),
            ("B", tmp_path / "round", {"1": "B", "2": "5"}),
        ):
            seat = sit_down(desk, "Annotation", folder, reader)
            if reader == "A":
                assert seat.ticks["spiculated"].checked and seat.editor.node.GetSize()[:2] == pytest.approx((3.5, 2.5))
                desk.press(keys[seat.case.code])
            while seat.case:
                draw_box(desk, seat, NODULE_MM)
                desk.press(keys[seat.case.code])
            desk.click(seat.lock)
            desk.click(seat.stop)

        panel.folder.choose(str(tmp_path / "round"))
        desk.click(panel.merge, copy)
        desk.wait(lambda: "Waiting for the referee: 1" in panel.progressText.text)
        desk.click(panel.referee)
        assert panel.desk.case.code == "2" and "benign" not in all_that_shows(desk)
        desk.click(panel.desk.withPathology)
        assert "Pathology: benign" in panel.desk.status.text
        desk.press("C")
        desk.click(panel.desk.stop)
        desk.click(panel.agree, tmp_path / "agreed")
        desk.wait(lambda: desk.session.study)
        items = Round.open(tmp_path / "round").items
        assert {case.id: (case.label, case.box_mm) for case in desk.session.study.cases} == {
            items["1"].cases[0]: ("4b", NODULE),
            items["2"].cases[0]: ("4c", NODULE),
        }


def test_a_crossover_on_mri_is_set_up_by_clicking_and_waits_out_its_washout(small_run, small_study, tmp_path):
    with open_desk(tmp_path / "home") as desk:
        desk.open_study(small_study)
        panel = desk.window.open("Reader study")
        panel.setup.collapsed, panel.readers.text, panel.newFolder.edit.text = False, "A", str(tmp_path / "round")
        panel.model.choose(str(small_run.folder))
        desk.click(panel.create)
        assert "declared before" in desk.window.message.text
        panel.reference.currentText, panel.endpoint.currentText = "pathology", "accuracy"
        panel.schedule.currentText, panel.perCategory.value, panel.maps.checked = "crossover", 1, True
        desk.click(panel.create)
        desk.settle()
        seat = sit_down(desk, "Reader study", tmp_path / "round", "A")
        for aided in (False, True):
            assert [logic.GetSliceNode().GetLayoutLabel() for logic in desk.views] == ["T1", "T2"]
            assert bool(desk.views[0].GetSliceCompositeNode().GetForegroundVolumeID()) == aided
            desk.press("1")
            desk.click(seat.lock)
        assert "next pass opens on" in seat.status.text and seat.case is None

    with open_desk(tmp_path / "home") as desk:
        desk.wait(lambda: desk.window.panel.title == "Reader study", seconds=20)
        assert desk.session.study is None and desk.window.panel.begin.enabled
