"""Ultrasound DICOM as pictures. Synthetic, except where `shared` is used."""

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom.pixels import convert_color_space

import TumorTransformerLib as library
from TumorTransformerLib.imaging.reading import read_file, write_picture

from .dicom_files import Exam, item
from .helpers import problem_of, shared, write_rows
from .test_dicom_volumes import imported

CORNERS = {"RegionLocationMinX0": 10, "RegionLocationMinY0": 8, "RegionLocationMaxX1": 49, "RegionLocationMaxY1": 37}
SCALE = {"PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3, "PhysicalDeltaX": 0.008, "PhysicalDeltaY": 0.008}
REGIONS = {"SequenceOfUltrasoundRegions": [item(RegionSpatialFormat=1, RegionDataType=1, **CORNERS, **SCALE)]}


def speckle(*shape):
    return np.random.default_rng(0).integers(40, 200, shape, np.uint8)


def picture_of(case):
    return read_file(case.scans["image"]).volume.voxels[0]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ultrasound")
    rows = [{"case": path.stem, "image": path} for path in shared("ultrasound-dicom").glob("*.dcm")]
    study = library.import_study(write_rows(folder / "t.csv", rows), folder / "study")
    return study, {case.id: case for case in study.cases}


def test_real_files_that_differ_only_in_encoding_give_one_picture(real):
    _, cases = real
    for first, second in (("US1_UNCR", "US1_J2KR"), ("color-px", "color-pl")):
        assert np.array_equal(picture_of(cases[first]), picture_of(cases[second]))
    scan = np.s_[80:400, 420:500]
    assert np.array_equal(picture_of(cases["OBXXXX1A"])[scan], picture_of(cases["OBXXXX1A_rle_2frame_1"])[scan])


def test_the_real_scales_agree_with_the_scanner_and_a_stale_one_is_dropped(real):
    study, cases = real
    assert cases["OBXXXX1A"].pixel_mm * np.hypot(498.5 - 459.5, 301.5 - 290.5) == pytest.approx(10.6, abs=0.05)
    assert cases["gdcm-US-ALOKA-16"].pixel_mm == pytest.approx(0.38265, abs=1e-5)
    cine = [case for case in study.cases if case.others.get("lesion") == "examples_ybr_color"]
    assert len(cine) == 30 and {(case.patient, case.pixel_mm) for case in cine} == {("examples_ybr_color", None)}
    assert "do not fit" in problem_of(study, "examples_ybr_color_1")


@pytest.mark.parametrize(
    ("name", "texts", "scan"),
    [
        ("US1_UNCR", [np.s_[:102], np.s_[345:]], np.s_[115:330, 50:590]),
        ("OBXXXX1A", [np.s_[:60], np.s_[:, :120]], np.s_[100:400, 400:520]),
        ("gdcm-US-ALOKA-16", [np.s_[:24], np.s_[416:]], np.s_[120:400, 60:620]),
        ("JPGLosslessP14SV1_1s_1f_8b", [np.s_[:60], np.s_[:230, :90], np.s_[70:120, 80:340]], np.s_[300:600, 350:750]),
        ("examples_ybr_color_1", [np.s_[:45, :45], np.s_[222:], np.s_[:, 295:]], np.s_[50:180, 145:200]),
    ],
)
def test_real_burned_in_text_is_gone_and_the_scan_stays_in_place(real, name, texts, scan):
    found = picture_of(real[1][name])
    source = sitk.GetArrayFromImage(sitk.ReadImage(shared(f"ultrasound-dicom/{name.removesuffix('_1')}.dcm")))[0]
    source = source >> 8 if source.dtype == np.uint16 else source
    assert all(source[text].max() > 60 > 3 * int(found[text].max()) for text in texts)
    assert found.shape == source.shape and np.abs(found[scan].astype(int) - source[scan]).mean() < 1


def test_ybr_is_converted_once(tmp_path):
    exam, colours = Exam(tmp_path / "in"), speckle(40, 60, 3)
    exam.add_ultrasound(colours, **REGIONS)
    exam.add_ultrasound(convert_color_space(colours, "RGB", "YBR_FULL"), "YBR_FULL", **REGIONS)
    plain, converted = map(picture_of, imported(tmp_path).cases)
    assert np.array_equal(plain[8:38, 10:50], colours[8:38, 10:50]) and plain.sum() == plain[8:38, 10:50].sum()
    assert np.abs(plain.astype(int) - converted).max() <= 1


def test_the_pictures_of_a_row_are_views_of_one_lesion(tmp_path):
    exam = Exam(tmp_path / "in")
    still = exam.add_ultrasound(speckle(40, 60), "MONOCHROME2", **REGIONS)
    write_picture(still.with_name(f"{still.name}_mask.png"), np.eye(40, 60, dtype=np.uint8))
    exam.add_ultrasound(speckle(3, 40, 60), "MONOCHROME2", **REGIONS)
    assert [case.others["lesion"] for case in imported(tmp_path).cases] == ["P0001_L1", *["P0001_L2"] * 3]
    assert [case.is_marked for case in imported(tmp_path).cases] == [True, False, False, False]
    write_rows(tmp_path / "in/labels.csv", [{"patient": "7001", "label": "4a"}])
    found = [(case.patient, case.label, case.others["lesion"], case.pixel_mm) for case in imported(tmp_path).cases]
    assert found == [("P0001", "4a", "P0001_L1", 0.08)] * 4

    box = {"patient": "7001", "label": "4a", "x_min": 20, "y_min": 10, "x_max": 30, "y_max": 20}
    write_rows(tmp_path / "in/labels.csv", [box])
    with pytest.raises(library.InputError, match="which of its 2 pictures"):
        imported(tmp_path)
    write_rows(tmp_path / "in/labels.csv", [box | {"image": 2, "frame": 3}])
    (case,) = imported(tmp_path).cases
    assert case.id == "P0001_4" and np.array_equal(picture_of(case)[20, 10:50], speckle(3, 40, 60)[2, 20, 10:50])
