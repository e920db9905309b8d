"""The unchanged module on the test host, used by clicking."""

import shutil

import numpy as np
import pytest

import TumorTransformerLib as library
from TumorTransformerLib.imaging.geometry import apply
from TumorTransformerLib.imaging.masks import MaskFile
from TumorTransformerLib.imaging.registration.transform_files import read_transform

from .helpers import command, real, rows_of, save, scan, write_case, write_rows
from .host import open_desk


@pytest.fixture(scope="module")
def shared_desk(tmp_path_factory):
    """One sitting for most tests, since each loads torch in a worker."""
    with open_desk(tmp_path_factory.mktemp("desk")) as desk:
        yield desk


@pytest.fixture
def desk(shared_desk):
    import slicer

    yield shared_desk
    shared_desk.settle(may_fail=True)
    shared_desk.window.open("Cases")
    shared_desk.session.closeStudy()
    shared_desk.session.predictions.model = None
    slicer.mrmlScene.Clear(0)
    shared_desk.check()


def classified(desk, model):
    predict = desk.window.open("Predict")
    desk.click(predict.browse, model)
    desk.wait(lambda: desk.session.predictions.maps or desk.session.message.isError)
    desk.settle()
    return predict


def view_centre(logic):
    import slicer

    width, height, _ = logic.GetSliceNode().GetDimensions()
    return apply(slicer.util.arrayFromVTKMatrix(logic.GetSliceNode().GetXYToRAS()), [width / 2, height / 2, 0]) * [
        -1,
        -1,
        1,
    ]


def reloaded(desk):
    from TumorTransformerPanels.caseLoader import viewKey

    desk.settle()
    desk.wait(lambda: desk.session.viewKey == viewKey(desk.session.study, desk.session.case))
    return desk.session.view


def test_cases_open_side_by_side_linked_and_centred_and_the_keys_follow_the_list(desk, small_study):
    desk.open_study(small_study)
    first, second = desk.views
    assert [view.GetBackgroundLayer().GetVolumeNode().GetName() for view in desk.views] == ["T1", "T2"]
    assert view_centre(second) == pytest.approx([14, -16, 33], abs=1.6)
    first.StartSliceOffsetInteraction()
    first.SetSliceOffset(first.GetSliceOffset() + 6)
    first.EndSliceOffsetInteraction()
    assert second.GetSliceOffset() == pytest.approx(first.GetSliceOffset())

    worklist = desk.window.panel.worklist
    worklist.text.text = "BRIGHT"
    worklist.sortBy(0)
    assert [worklist.table.item(row, 0).text() for row in range(worklist.table.rowCount)] == [
        "007",
        "005",
        "003",
        "001",
    ]
    worklist.table.selectRow(1)
    desk.settle()
    desk.press("PgDown")
    assert desk.session.caseId == "003" and desk.session.view, "it was read ahead, so it is there at once"
    desk.select_module("Data")
    desk.press("PgDown")
    desk.select_module("TumorTransformer")
    assert desk.session.caseId == "003"


def test_edits_save_themselves_and_reopening_returns_to_the_case(desk, small_study, small_source):
    rows = rows_of(small_study / "cohort.csv")
    write_rows(small_study / "cohort.csv", [*rows, rows[0] | {"case": "unusable", "split": "perhaps"}])
    desk.open_study(small_study)
    desk.press("PgDown")
    desk.window.panel.label.setEditText("=<b>x</b>")
    desk.press("PgDown")
    assert library.Study.open(small_study).cases[1].label == "=<b>x</b>"
    assert len(rows_of(small_study / "cohort.csv")) == 9 and desk.session.entries[-1].status == "set aside"
    desk.session.closeStudy()
    desk.open_study(small_study)
    assert desk.session.caseId == "002"
    library.import_study(small_source, small_study)
    assert "<b>x</b>" in next(small_study.glob("cohort-edited-*")).read_text()


def test_nudges_move_the_scan_as_labelled_and_a_rejected_sequence_is_missing(desk, small_study, small_run):
    import slicer

    desk.open_study(small_study)
    panel = desk.window.open("Registration")
    desk.click(panel.alignCase)
    centre = np.array(reloaded(desk).centre_mm)
    panel.stepSize.setCurrentText("5")
    for name in ("Left", "Left", "Superior"):
        desk.click(panel.nudges[name])
    path = small_study / "transforms/000/T2_to_T1.tfm"
    assert apply(read_transform(path), np.add(centre, [10, 0, 5])) == pytest.approx(centre, abs=0.01)
    shown = slicer.util.arrayFromTransformMatrix(desk.window.viewer.node("T2").GetParentTransformNode())
    assert shown[:3, 3] == pytest.approx([-10, 0, 5], abs=0.01)

    for plane, view in zip(("Axial", "Coronal", "Sagittal"), desk.views[3:], strict=True):
        before = read_transform(path)
        desk.click(panel.nudges[f"{plane}↻"])
        turn = (np.linalg.inv(read_transform(path)) @ before)[:3, :3]
        right, up = slicer.util.arrayFromVTKMatrix(view.GetSliceNode().GetSliceToRAS())[:3, :2].T * [-1, -1, 1]
        assert (turn @ up) @ right == pytest.approx(np.sin(np.radians(5)), abs=1e-3), plane

    desk.click(panel.reject)
    desk.settle()
    assert panel.pairs.item(0, 1).text() == "rejected"
    assert "Scored without T2" in classified(desk, small_run.model).remarks.text
    desk.click(desk.window.open("Registration").reset)
    assert desk.session.predictions.current is None
    desk.settle()
    assert panel.pairs.item(0, 1).text() == "already aligned"


def test_a_click_a_drag_and_a_segment_each_mark_the_lesion(desk, small_study, small_source):
    import slicer
    import vtk

    from TumorTransformerPanels import scene

    desk.open_study(small_study)
    roi = desk.window.open("ROI")
    desk.click(roi.click)
    assert scene.isPlacing()
    roi.editor.node.AddControlPoint(vtk.vtkVector3d(-12, 18, 30))
    scene.stopPlacing()
    desk.wait(lambda: desk.session.case.point_mm)
    assert desk.session.case.point_mm == {"x": 12, "y": -18, "z": 30} and desk.session.case.mask is None
    reloaded(desk)
    roi.editor.node.SetSize(20, 10, 12)
    desk.press("PgDown")  # before the edit has settled
    assert list(desk.session.cases["000"].box_mm.values()) == [2, -23, 24, 22, -13, 36]

    reloaded(desk)
    desk.click(roi.drag)
    for corner in ((-4, 10, 33), (-24, 22, 33)):
        roi.editor.node.AddControlPoint(vtk.vtkVector3d(*corner))
    scene.stopPlacing()
    desk.wait(lambda: desk.session.case.box_mm)
    assert list(desk.session.case.box_mm.values()) == [4, -22, 27, 24, -10, 39]

    labels = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    scene.fillVolumeNode(
        labels,
        MaskFile.read(small_source / "000/mask.nii.gz")
        .lesion()
        .moved(np.diag([1, 1, 1, 1.0]) + np.eye(4, k=3) * 6)
        .mask,
    )
    labels.CreateDefaultDisplayNodes()
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Mine")
    slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(labels, segmentation)
    desk.window.refresh()
    desk.click(roi.use)
    assert reloaded(desk).centre_mm == pytest.approx([20, -16, 33], abs=1.6) and desk.session.view.kind == "mask"
    desk.click(roi.restore)
    assert desk.session.case.mask == small_source / "001/mask.nii.gz" and not desk.session.case.box_mm


def test_the_preview_is_the_networks_input(desk, small_study):
    import slicer
    import torch

    from TumorTransformerLib.learning.radioformer.windows import CENTRE

    desk.open_study(small_study)
    roi = desk.window.open("ROI")
    roi.shown.currentIndex = 1
    desk.wait(lambda: roi.preview)
    prepared = library.prepare(small_study)
    seen = CENTRE.of(torch.from_numpy(prepared.arrays(prepared.cases[0]))).numpy()
    assert np.array_equal(slicer.util.arrayFromVolume(desk.window.viewer.node("T2 crop")), seen[1])
    roi.shown.currentIndex = 2
    tissue = roi.preview["tissue"]
    distances = np.linalg.norm(apply(tissue.grid.to_lps, np.argwhere(tissue.voxels)) - [14, -16, 33], axis=1)
    assert 9 < distances.min() < 16 and desk.views[0].GetLabelLayer().GetVolumeNode().GetName() == "Scaling tissue"
    roi.shown.currentIndex = 0


@pytest.mark.parametrize(("patient", "first", "second"), [("ProstateX-0000", "T2", "ADC"), ("ReMIND-022", "T1c", "T2")])
def test_the_panel_gives_the_commands_answer_and_draws_it_on_an_oblique_lesion(
    desk, small_run, tmp_path, patient, first, second
):
    from TumorTransformerPanels.selfTest import overlayPoints

    files = {"T1": real(patient, first), "T2": real(patient, second), "mask": real(patient, "mask")}
    study = library.import_study(write_rows(tmp_path / "t.csv", [{"case": patient, **files}]), tmp_path / "study")
    desk.open_study(study.folder)
    predict = classified(desk, small_run.model)
    assert command("predict", small_run.model, study.folder, tmp_path / "out").returncode == 0
    (row,) = rows_of(tmp_path / "out/predictions.csv")
    assert predict.probabilities.shares == {name: float(row[f"p_{name}"]) for name in ("bright", "dim")}

    # Slicer's own reader places the lesion, and not ours.
    import slicer
    import vtk

    mask, to_ras = desk.load_volume(files["mask"], "mask"), vtk.vtkMatrix4x4()
    mask.GetIJKToRASMatrix(to_ras)
    lesion = apply(slicer.util.arrayFromVTKMatrix(to_ras), np.argwhere(slicer.util.arrayFromVolume(mask))[:, ::-1]) * [
        -1,
        -1,
        1,
    ]
    predict.kind.setCurrentText("Attention")
    predict.over.setCurrentText("T1")
    predict.threshold.value = 60
    desk.click(predict.keySlice)
    for view in desk.views:
        distances = np.linalg.norm(overlayPoints(view)[:, None] - lesion, axis=2).min(axis=1)
        assert len(distances) > 20 and np.percentile(distances, 90) < 2.5
    predict.opacity.value = 0
    assert not len(overlayPoints(desk.views[0]))
    predict.opacity.value, predict.over.currentIndex = 50, 0


def test_a_result_never_outlives_its_inputs(desk, small_run, tmp_path):
    for name in "ab":
        write_case(tmp_path / "in" / name, ord(name), ("T1", "T2"))
    model = shutil.copytree(small_run.model, tmp_path / "model")
    desk.open_study(library.import_study(tmp_path / "in", tmp_path / "study").folder)
    predict, results = classified(desk, model), lambda: sorted(desk.session.predictions.results)
    predict.automatic.checked = False
    desk.click(predict.classifyAll)
    desk.settle()
    assert results() == ["a", "b"]
    save(tmp_path / "in/b/T2.nii.gz", scan(5))
    desk.wait(lambda: results() == ["a"], seconds=20)

    (tmp_path / "in/a/T1.nii.gz").write_text("spoilt")
    desk.click(predict.classify)
    desk.settle(may_fail=True)
    assert "cannot be read" in desk.window.message.text and not predict.probabilities.shares
    assert all(view.GetForegroundLayer().GetVolumeNode() is None for view in desk.views)
    desk.press("PgDown")
    desk.click(predict.classify)
    desk.settle()
    assert results() == ["b"]
    (model / "fold-1.safetensors").write_bytes((model / "fold-2.safetensors").read_bytes())
    desk.wait(lambda: not results(), seconds=20)
    predict.automatic.checked = True


def test_volumes_in_the_scene_are_added_or_classified_at_once(desk, small_run, small_study, tmp_path):
    import slicer

    folder = write_case(tmp_path / "in/new", 77, ("T1", "T2"))
    expected = library.predict(
        small_run.model, library.import_study(folder.parent, tmp_path / "s").folder, tmp_path / "out"
    )
    for name in ("T1", "T2"):
        desk.load_volume(folder / f"{name}.nii.gz", f"5: ax {name.lower()} tse")
    labels = desk.logics["Volumes"].AddArchetypeVolume(str(folder / "mask.nii.gz"), "outline", 1)
    desk.open_study(small_study)
    desk.session.predictions.choose(small_run.model)
    form = desk.window.panel.sceneForm
    form.widget.collapsed, form.case.text = False, "000"
    assert [combo.currentText for combo in form.sequences.values()] == ["T1", "T2"]
    desk.click(form.addButton)
    desk.settle(may_fail=True)
    assert "has a case 000 already" in desk.window.message.text
    form.case.text = "new"
    desk.click(form.classifyButton)
    desk.wait(lambda: desk.session.predictions.maps)
    assert desk.window.panel.probabilities.shares == pytest.approx(expected.cases[0].probabilities, abs=1e-4)
    assert len(library.Study.open(small_study).cases) == 8

    desk.click(desk.window.open("Cases").backButton)
    form.widget.collapsed = False
    desk.click(form.addButton)
    desk.wait(lambda: desk.session.caseId == "new" and desk.session.view)
    assert desk.session.folder == small_study and desk.session.view.centre_mm == pytest.approx([14, -16, 33], abs=1.6)
    slicer.mrmlScene.Clear(0)
    assert desk.views[0].GetBackgroundLayer().GetVolumeNode().GetName() == "T1" and not slicer.mrmlScene.IsNodePresent(
        labels
    )


def test_a_large_worklist_shows_the_page_of_its_case(desk, small_study):
    row = rows_of(small_study / "cohort.csv")[0]
    write_rows(small_study / "cohort.csv", [row | {"case": f"c{number}"} for number in range(250)])
    desk.open_study(small_study)
    desk.session.openCase("c199")
    desk.press("PgDown")
    worklist = desk.window.panel.worklist
    assert (
        worklist.count.text == "Cases: 201 to 250 of 250"
        and worklist.table.item(worklist.table.currentRow(), 0).text() == "c200"
    )
