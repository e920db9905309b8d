import json

import numpy as np
import pytest
import SimpleITK as sitk

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume, translation
from TumorTransformerLib.imaging.masks import MaskFile

from .helpers import SMALL, ball, problem_of, restored, save, scan, write_case, write_rows


def two_labels():
    return Volume(ball((0, -30, 30), 6).voxels * 2 + ball((25, -5, 36), 6).voxels * 5, SMALL)


def centre(lesion):
    return lesion.points_mm.mean(axis=0)


@pytest.mark.parametrize("value", [1, 255, 7.0, 0.8, -1.0])
def test_any_single_foreground_value_is_the_lesion(tmp_path, value):
    path = save(tmp_path / "mask.nii.gz", Volume(ball().voxels * value, SMALL))
    assert len(MaskFile.read(path).lesion().points_mm) == ball().voxels.sum()


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ((255, 0, 0), (0, 0, 0)),
        ((255, 255, 255, 255), (0, 0, 0, 255)),
        ((0, 200, 0, 128), (255, 255, 255, 0)),
        ((0, 0, 0, 255), (0, 0, 0, 0)),
    ],
)
def test_the_foreground_of_a_colour_picture_is_the_lesion(tmp_path, inside, outside):
    picture = np.full((20, 30, len(inside)), outside, np.uint8)
    picture[4:9, 10:13] = inside
    sitk.WriteImage(sitk.GetImageFromArray(picture, isVector=True), str(tmp_path / "mask.png"))
    lesion = MaskFile.read(tmp_path / "mask.png").lesion()
    assert len(lesion.points_mm) == 15
    assert centre(lesion) == pytest.approx([11, 6, 0])


def test_a_slicer_segment_is_read_whole_from_its_layer_and_in_place(tmp_path):
    layers = np.zeros((4, 6, 6, 2), np.uint8)
    layers[:, :, :, 0] = 1
    layers[1:3, 2:4, 1:5, 1] = 1
    layers[0, 0, 0, 1] = 2
    image = sitk.GetImageFromArray(layers, isVector=True)
    image.SetOrigin((40, 50, 60))  # a cropped extent
    for number, (name, layer, value) in enumerate([("Liver", 0, 1), ("Tumor A", 1, 1), ("Cyst", 1, 2)]):
        for key, text in {"Name": name, "Layer": layer, "LabelValue": value}.items():
            image.SetMetaData(f"Segment{number}_{key}", str(text))
    sitk.WriteImage(image, str(tmp_path / "s.seg.nrrd"))
    mask = MaskFile.read(tmp_path / "s.seg.nrrd")
    assert len(mask.lesion("liver").points_mm) == 144
    assert len(mask.lesion("Tumor A+Cyst").points_mm) == 17
    assert centre(mask.lesion("tumor a")) == pytest.approx([42.5, 52.5, 61.5])
    with pytest.raises(InputError, match="Liver, Tumor A, Cyst"):
        mask.lesion()


def test_labels_keep_their_values_on_another_grid(tmp_path):
    path = save(tmp_path / "mask.nrrd", restored(two_labels(), (2, 0, 1), (True, False, True)))
    assert centre(MaskFile.read(path).lesion("5")) == pytest.approx([25, -5, 36], abs=0.6)


@pytest.mark.parametrize(
    "mask",
    [
        Volume(ball().voxels, SMALL.moved(translation([1e-3, -1e-3, 2e-3]))),
        restored(ball(), (1, 2, 0), (True, True, False)),
        ball(grid=Grid.centred((14, -16, 33), AXIAL, 0.7, 40)),
    ],
    ids=["rounding", "reversed", "finer"],
)
def test_a_mask_is_matched_by_position(tmp_path, mask):
    save(tmp_path / "in/a/T1.nii.gz", scan())
    save(tmp_path / "in/a/mask.nii.gz", mask)
    prepared = library.prepare(library.import_study(tmp_path / "in", tmp_path / "study").folder)
    image, lesion = prepared.arrays(prepared.cases[0]).astype(float)
    assert prepared.problems == []
    assert prepared.cases[0].crop_grid.centre_mm == pytest.approx([14, -16, 33], abs=0.1)
    assert np.corrcoef(image.ravel(), lesion.ravel())[0, 1] > 0.9


def test_empty_and_misplaced_masks_stop_their_case_alone(tmp_path):
    for name in ("good", "empty", "away"):
        write_case(tmp_path / "in" / name)
    save(tmp_path / "in/empty/mask.nii.gz", Volume(ball().voxels * 0, SMALL))
    save(tmp_path / "in/away/mask.nii.gz", Volume(ball().voxels, SMALL.moved(translation([500, 0, 0]))))
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    assert [case.id for case in study.cases] == ["good"]
    assert "is empty" in problem_of(study, "empty")
    assert all(words in problem_of(study, "away") for words in ("wholly outside", "mask.nii.gz", "T1.nii.gz"))


def test_several_labels_are_separate_lesions_or_chosen_or_listed(tmp_path):
    for number, name in enumerate(("free", "chosen", "unclear")):
        write_case(tmp_path / "in" / name, number, mask=two_labels())
    write_rows(
        tmp_path / "in/labels.csv",
        [
            {"case": "chosen", "label": "cyst", "segment": "2"},
            {"case": "chosen", "label": "HCC", "segment": "5"},
            {"case": "unclear", "label": "HCC"},
        ],
    )
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    assert [(case.id, case.patient, case.label) for case in study.cases] == [
        ("chosen_2", "chosen", "cyst"),
        ("chosen_5", "chosen", "HCC"),
        ("free_2", "free", ""),
        ("free_5", "free", ""),
    ]
    assert "several segments (2, 5)" in problem_of(study, "unclear")
    assert library.prepare(study.folder).cases[1].crop_grid.centre_mm == pytest.approx([25, -5, 36], abs=1.5)
    joined = library.import_study(tmp_path / "in", tmp_path / "joined", segment="all")
    assert [case.id for case in joined.cases] == ["chosen_2", "chosen_5", "free", "unclear"]


def test_several_mask_files_are_separate_lesions_or_chosen_or_listed(tmp_path):
    for name in ("free", "chosen", "unclear"):
        save(tmp_path / "in" / name / "T1.nii.gz", scan())
        for number in (1, 2):
            save(tmp_path / "in" / name / f"mask{number}.nii.gz", ball())
    rows = [{"case": "chosen", "label": "HCC", "mask": "mask2"}, {"case": "unclear", "label": "HCC"}]
    write_rows(tmp_path / "in/labels.csv", rows)
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    found = {case.id: case.mask.name for case in study.cases}
    assert found == {"chosen": "mask2.nii.gz", "free_1": "mask1.nii.gz", "free_2": "mask2.nii.gz"}
    assert "mask1.nii.gz, mask2.nii.gz" in problem_of(study, "unclear")


def test_slicer_markups_give_boxes_and_points_in_lps(tmp_path):
    turned = [0, -1, 0, 1, 0, 0, 0, 0, 1]
    roi = {"type": "ROI", "coordinateSystem": "RAS", "center": [-14, 16, 33], "size": [4, 10, 6], "orientation": turned}
    line = {"type": "Line", "controlPoints": [{"position": [11, -20, 33]}, {"position": [17, -12, 33]}]}
    points = {
        "type": "Fiducial",
        "controlPoints": [{"label": name, "position": [14, -16, 30 + len(name)]} for name in ("A", "BB")],
    }
    for name, markup in {"roi": roi, "line": line, "free": points, "chosen": points, "unclear": points}.items():
        save(tmp_path / "in" / name / "T1.nii.gz", scan())
        (tmp_path / "in" / name / "F.mrk.json").write_text(json.dumps({"markups": [markup]}))
    rows = [{"case": "chosen", "label": "HCC", "segment": "bb"}, {"case": "unclear", "label": "HCC"}]
    write_rows(tmp_path / "in/labels.csv", rows)
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    assert {case.id: list((case.box_mm or case.point_mm).values()) for case in study.cases} == {
        "chosen": [14, -16, 32],
        "free_A": [14, -16, 31],
        "free_BB": [14, -16, 32],
        "line": [9, -21, 28, 19, -11, 38],
        "roi": [9, -18, 30, 19, -14, 36],
    }
    assert "several marks (A, BB)" in problem_of(study, "unclear")
