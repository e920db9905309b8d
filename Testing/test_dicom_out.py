"""Predictions as DICOM objects, checked by dciodvfy and read back by other readers than ours."""

import shutil
import subprocess
from dataclasses import replace

import dcm2niix
import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import TumorTransformerLib as library
from TumorTransformerLib.export.dicom import write_dicom
from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume, apply
from TumorTransformerLib.imaging.masks import MaskFile
from TumorTransformerLib.imaging.reading import read_grid, read_volume
from TumorTransformerLib.jobs.importing import import_again
from TumorTransformerLib.study.dicom.decisions import read_rules, write_rules

from .dicom_files import CENTRE_MM, LESION, NAME, Exam
from .helpers import absent, peak_mm, points_of, real, save, shared, write_rows
from .test_dicom_ultrasound import REGIONS, speckle

PROBABILITIES = {"kyste bénin": 0.25, "HCC": 0.75}


def blob(centre_mm):
    grid = Grid.centred(centre_mm, AXIAL, 1.0, 31)
    return Volume(np.exp(-((points_of(grid) - centre_mm) ** 2).sum(axis=-1) / 30).astype(np.float32) - 0.1, grid)


def errors_in(path):
    if not shutil.which("dciodvfy"):
        absent("dciodvfy (dicom3tools)")
    done = subprocess.run(["dciodvfy", path], capture_output=True, check=False)
    return [line for line in done.stderr.decode(errors="replace").splitlines() if "Error" in line]


def converted(path):
    """By dcm2niix, since ITK reads no parametric map."""
    subprocess.run([dcm2niix.bin, "-s", "y", "-w", "1", "-f", "map", "-o", path.parents[1], path], check=True)
    return path.parents[1] / "map.nii"


def written(source, tmp_path, centre_mm, **options):
    study = library.import_study(source, tmp_path / "study", **options)
    return write_dicom(tmp_path / "out", study, study.cases[0], PROBABILITIES, "model 1234", blob(centre_mm))


def test_the_objects_join_the_source_study_and_say_what_was_predicted(tmp_path):
    exam = Exam(tmp_path / "in")
    exam.add(1, "t2")
    save(tmp_path / "in/mask.nii.gz", LESION)
    map_path, report_path = written(tmp_path / "in", tmp_path, CENTRE_MM)
    picture, report = pydicom.dcmread(map_path), hd.sr.srread(report_path)
    for dataset in (picture, report):
        assert (dataset.PatientName, dataset.PatientID, dataset.StudyInstanceUID) == (NAME, "7001", exam.uid())
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500" and "model 1234" in str(report)
    (group,) = report.content.get_volumetric_roi_measurement_groups()
    assert {m.name.meaning: m.value for m in group.get_measurements()} == {
        f"Probability of {name}": value for name, value in PROBABILITIES.items()
    }
    assert group.roi.frame_of_reference_uid == picture.FrameOfReferenceUID == exam.uid("frame")
    assert np.reshape(group.roi.graphic_data, (6, 3)).mean(axis=0) == pytest.approx(CENTRE_MM, abs=0.01)
    assert peak_mm(converted(map_path)) == pytest.approx(CENTRE_MM, abs=0.01)
    mapping = picture.SharedFunctionalGroupsSequence[0].RealWorldValueMappingSequence[0]
    values = picture.pixel_array * mapping.RealWorldValueSlope + mapping.RealWorldValueIntercept
    assert (values.max(), values.min()) == pytest.approx((0.9, -0.1), abs=0.01)
    assert errors_in(map_path) == errors_in(report_path) == []

    # Sent back to the archive and exported with the exam, they are not taken for scans.
    shutil.copytree(tmp_path / "out", tmp_path / "in/results")
    assert library.import_study(tmp_path / "in", tmp_path / "again").sequences == ["T2"]


@pytest.mark.parametrize("name", ["ProstateX-0000", "enhanced-philips", "enhanced-siemens"])
def test_real_sources_give_valid_objects_in_the_right_place(tmp_path, name):
    study = library.import_study(shared(f"mri/dicom/{name}"), tmp_path / "study")
    grid = read_grid(study.cases[0].scans[study.reference])
    assert study.reference == "T2" or name.startswith("enhanced")
    centre_mm = points_of(grid)[9, 30, 20]
    paths = written(shared(f"mri/dicom/{name}"), tmp_path, centre_mm)
    assert peak_mm(converted(paths[0])) == pytest.approx(centre_mm, abs=0.05)
    assert sitk.ReadImage(converted(paths[0])).GetSize()[:2] == grid.shape[:0:-1]
    assert [errors_in(path) for path in paths] == [[], []]


def test_a_real_case_goes_from_export_to_prediction_to_dicom_on_its_lesion(small_run, tmp_path):
    """The model is the tests' synthetic one, so only the place of its evidence means anything."""
    study = library.import_study(shared("mri/dicom/ReMIND-022"), tmp_path / "study").folder
    write_rules(study / "series.csv", [replace(rule, sequence="T1") for rule in read_rules(study / "series.csv")])
    import_again(study)
    (result,) = library.predict(small_run.model, study, tmp_path / "out", dicom=True, device="cpu").cases
    folder = tmp_path / "out/dicom/P0001"
    assert errors_in(folder / "map.dcm") == errors_in(folder / "report.dcm") == []
    (group,) = hd.sr.srread(folder / "report.dcm").content.get_volumetric_roi_measurement_groups()
    assert [m.value for m in group.get_measurements()] == pytest.approx(list(result.probabilities.values()), abs=1e-6)
    lesion = MaskFile.read(real("ReMIND-022", "mask")).lesion().points_mm
    assert np.linalg.norm(np.reshape(group.roi.graphic_data, (6, 3)).mean(axis=0) - lesion.mean(axis=0)) < 2
    evidence = read_volume(converted(folder / "map.dcm"))
    strength = np.abs(evidence.voxels - np.median(evidence.voxels))
    strongest = apply(evidence.grid.to_lps, np.unravel_index(strength.argmax(), strength.shape))
    assert np.linalg.norm(lesion - strongest, axis=1).min() < 5


def test_an_ultrasound_view_gets_a_report_with_its_frame_and_box(tmp_path):
    Exam(tmp_path / "in").add_ultrasound(speckle(3, 40, 60), "MONOCHROME2", **REGIONS)
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    (path,) = write_dicom(
        tmp_path / "out", study, study.cases[1], PROBABILITIES, "model", None, (19.5, 9.5, 30.5, 15.5)
    )
    (group,) = hd.sr.srread(path).content.get_planar_roi_measurement_groups()
    assert group.roi.value[[0, 2]] == pytest.approx(np.array([[20, 10], [31, 16]]), abs=1e-3)
    assert group.roi.ContentSequence[0].ReferencedSOPSequence[0].ReferencedFrameNumber == 2
    assert errors_in(path) == []


def test_a_case_without_its_dicom_files_says_so(tmp_path):
    paths = Exam(tmp_path / "dicom").add(1, "t2")
    rows = [{"case": "gone", "T2": tmp_path / "dicom"}, {"case": "nifti", "T2": save(tmp_path / "a.nii.gz", LESION)}]
    study = library.import_study(write_rows(tmp_path / "t.csv", rows), tmp_path / "study")
    paths[0].unlink()
    for case, words in zip(study.cases, ("no longer where", "did not come from DICOM"), strict=True):
        with pytest.raises(library.InputError, match=words):
            write_dicom(tmp_path / "out", study, case, PROBABILITIES, "model", None)
