"""From a synthetic hospital export and a table to cases: sequence names, questions, lesions and study numbers."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import highdicom as hd
import numpy as np
import pytest
from pydicom.sr.codedict import codes

import TumorTransformerLib as library
from TumorTransformerLib.imaging.reading import read_file
from TumorTransformerLib.study.dicom import conversion, index
from TumorTransformerLib.study.dicom.decisions import read_choices, read_rules, write_choices, write_rules

from .dicom_files import BIRTH_DATE, CENTRE_MM, GRID, LESION, Exam, volume
from .helpers import command, problem_of, rows_of, save, write_rows
from .test_dicom_volumes import assert_same, imported


def labels(tmp_path, *rows):
    (tmp_path / "in").mkdir(exist_ok=True)
    return write_rows(tmp_path / "in/labels.csv", rows)


def answer(study, text):
    write_choices(study, [replace(choice, answer=text) for choice in read_choices(study)])


def voxels_of(path):
    return read_file(path).volume.voxels


@pytest.mark.parametrize(
    "protocol",
    [
        {"AX T1 MPRAGE": "T1", "AX T1 MPRAGE +C": "T1c", "Ax T2 FLAIR": "FLAIR", "AX T2* SWAN": "SWI", "MIP_t1": ""},
        {"t1_vibe_fs_tra": "pre", "vibe arterial": "arterial", "LAVA PV": "venous", "vibe delay 3min": "delayed"},
        {"t1_vibe_dixon_tra_in": "in_phase", "t1_vibe_dixon_tra_opp": "out_phase", "t1_vibe_dixon_tra_F": ""},
        {"T2W_SPAIR": "T2_fs", "t2_haste": "T2", "dADC": "ADC", "eADC": "", "Ax DWI": "DWI", "t1 fat sat": "T1"},
    ],
)
def test_sequences_are_proposed_from_descriptions(tmp_path, protocol):
    exam = Exam(tmp_path / "in")
    for number, description in enumerate(protocol, 1):
        exam.add(number, description, slices=[0, 1])
    rules = read_rules(imported(tmp_path).folder / "series.csv")
    assert {rule.series.split(" | ")[0]: rule.sequence for rule in rules} == protocol


def test_without_descriptions_the_tags_and_the_injection_time_decide(tmp_path):
    exam = Exam(tmp_path / "in")
    exam.add(1, "", EchoTime=100, RepetitionTime=4000)
    for number, time in enumerate(("095900", "100025", "100110", "100400"), 2):
        exam.add(number, "", EchoTime=2, RepetitionTime=4, AcquisitionTime=time, ContrastBolusStartTime="100000")
    (case,) = imported(tmp_path).cases
    for number, name in enumerate(("T2", "pre", "arterial", "venous", "delayed"), 1):
        assert_same(case.scans[name], volume(number))


def test_phases_of_another_protocol_are_matched_by_time_and_not_by_rank(tmp_path):
    times = {"1": (0, 60, 180), "2": (0, 60, 180), "3": (0, 20, 55, 120, 190)}
    for patient, delays in times.items():
        exam = Exam(tmp_path / "in", patient)
        for number, delay in enumerate(delays, 1):
            exam.add(number, "dyn", volume(delay), AcquisitionTime=f"10{delay // 60:02}{delay % 60:02}")
    last = imported(tmp_path).cases[2]
    assert list(last.scans) == ["DCE_1", "DCE_2", "DCE_3"]
    assert_same(last.scans["DCE_2"], volume(55))
    assert_same(last.scans["DCE_3"], volume(190))


def test_a_corrected_mapping_serves_new_cases_and_other_studies(tmp_path):
    exam = Exam(tmp_path / "in/a", "b")
    exam.add(1, "t2_tse")
    exam.add(2, "t1_vibe")
    study = imported(tmp_path)
    assert "not confirmed" in problem_of(study, "series.csv")
    names = {"T2": "anatomy", "T1": ""}
    path = study.folder / "series.csv"
    write_rules(path, [replace(rule, sequence=names[rule.sequence]) for rule in read_rules(path)])
    assert imported(tmp_path).problems == []

    later = Exam(tmp_path / "in/b", "a")
    for number, description in enumerate(("T2W TSE", "t1_vibe", "FLAIR"), 1):
        later.add(number, description)
    study = imported(tmp_path)
    assert {case.id: list(case.scans) for case in study.cases} == {"P0001": ["anatomy"], "P0002": ["anatomy"]}
    assert {row["patient_id"]: row["case"] for row in rows_of(study.folder / "key.csv")} == {"b": "P0001", "a": "P0002"}
    assert "1 kinds" in problem_of(study, "series.csv") and imported(tmp_path, confirm=True).problems == []
    assert library.import_study(tmp_path / "in/b", tmp_path / "other", series=study.folder).sequences == ["anatomy"]


def test_two_series_that_compete_are_asked_about(tmp_path):
    Exam(tmp_path / "in", "1").add(4, "t2")
    repeated = Exam(tmp_path / "in", "2")
    repeated.add(4, "t2")
    repeated.add(41, "t2")
    study = imported(tmp_path)
    assert len(study.cases) == 1
    assert "T2 could be series 4 (t2) or series 41 (t2)" in problem_of(study, "P0002")
    answer(study.folder, "7")
    assert "fits no single option" in problem_of(imported(tmp_path), "P0002")
    for number in (41, 4):
        answer(study.folder, str(number))
        assert_same(imported(tmp_path).cases[1].scans["T2"], volume(number))
    assert len(list((study.folder / "images/P0002").glob("*.nii.gz"))) == 1


@pytest.mark.parametrize(
    "written", ["2024-09-20", "20.09.2024", "9/20/24", "20-Sep-2024", "20240920", "a7001240920", ""]
)
def test_two_exams_that_compete_are_told_apart_by_the_table_or_asked_about(tmp_path, written):
    for seed, date in enumerate(("20240305", "20240920")):
        Exam(tmp_path / "in", date=date).add(1, "t2", volume(seed))
    labels(tmp_path, {"Patient ID": "7001", "label": "HCC", "exam": written})
    if not written:
        with pytest.raises(library.InputError, match="any of 2 exams"):
            imported(tmp_path)
        answer(tmp_path / "study", "20/09/2024")
    (case,) = imported(tmp_path).cases
    assert_same(case.scans["T2"], volume(1))


def test_a_date_that_fits_two_exams_is_not_guessed_and_unlabelled_exams_share_their_patient(tmp_path):
    for date in ("20240102", "20240201"):
        Exam(tmp_path / "in", date=date).add(1, "t2")
    assert [(case.id, case.patient) for case in imported(tmp_path).cases] == [("P0001", "P0001"), ("P0001-2", "P0001")]
    labels(tmp_path, {"patient": "7001", "label": "HCC", "exam": "01/02/2024"})
    with pytest.raises(library.InputError, match="any of 2 exams"):
        imported(tmp_path)


def test_rows_match_by_id_and_no_identifier_leaves_the_key(tmp_path):
    for patient in ("0077001", "0077002", "0077003"):
        paths = Exam(tmp_path / "in" / f"Müller {patient}", patient).add(1, "t2")
    content = paths[0].read_bytes()
    paths[0].rename(paths[0].with_name("Müller_1.dcm")).write_bytes(content[:-9])
    row = {"Name": "Müller", "Date of birth": BIRTH_DATE, "Age": "70", "Diagnosis": "HCC"}
    labels(tmp_path, *({"MRN": patient, **row} for patient in ("77001", "0077003", "0077999")))
    done = command("import", tmp_path / "in", tmp_path / "study")
    study = library.Study.open(tmp_path / "study")
    assert [(case.label, case.others["Age"]) for case in study.cases] == [("HCC", "70"), ("", "")]
    assert "differs in its zeros" in problem_of(study, study.cases[0].id)
    assert "no row" in problem_of(study, study.cases[1].id) and "no usable DICOM exam" in problem_of(study, "line 4")
    texts = [
        (study.folder / name).read_text("utf-8") for name in ("cohort.csv", "problems.csv", "study.json", "series.csv")
    ]
    for private in ("ller", BIRTH_DATE, "7700", "20240305"):
        assert not [text for text in (*texts, done.stdout, done.stderr) if private in text]


def test_rows_may_name_folders_where_the_ids_were_anonymised_away(tmp_path):
    for seed, name in enumerate(("a", "b")):
        Exam(tmp_path / "in" / name / "T2", "ANON", f"2024010{seed + 1}").add(1, "t2", volume(seed))
        save(tmp_path / "in" / name / "mask.nii.gz", LESION)
    labels(tmp_path, {"patient": "b", "label": "HCC"}, {"patient": "a", "label": "cyst"})
    cases = {case.label: case for case in imported(tmp_path).cases}
    assert_same(cases["HCC"].scans["T2"], volume(1))
    assert_same(cases["HCC"].mask, LESION)
    key = {row["in_table"]: (row["case"], row["patient"]) for row in rows_of(tmp_path / "study/key.csv")}
    assert key == {"b": ("P0001", "P0001"), "a": ("P0002", "P0002")} and cases["HCC"].patient == "P0001"


def add_segmentation(exam, number, masks, kind):
    sources = exam.series[1]
    for image in sources:
        image.update(dict.fromkeys(("PatientSex", "StudyID", "StudyTime"), ""))
    segments = [
        hd.seg.SegmentDescription(at, name, codes.SCT.Tissue, codes.SCT.Lesion, "MANUAL")
        for at, name in enumerate(masks, 1)
    ]
    pixels = np.stack(list(masks.values()), axis=-1)
    exam.save(hd.seg.Segmentation(sources, pixels, kind, segments, hd.UID(), number, hd.UID(), 1, "a", "b", "1", "1"))


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_segmentations_segments_are_separate_lesions_or_chosen_or_asked_about(tmp_path, kind):
    exam, ends = Exam(tmp_path / "in"), np.zeros(GRID.shape, np.uint8)
    ends[[0, 5], 1:3, 2:5] = 1
    exam.add(1, "t2")
    add_segmentation(exam, 300, {"Tumor": LESION.voxels, "Cysts": ends}, kind)
    first, second = imported(tmp_path).cases
    assert np.array_equal(voxels_of(first.mask), LESION.voxels) and np.array_equal(voxels_of(second.mask), ends)
    assert first.patient == second.patient
    labels(tmp_path, {"patient": "7001", "label": "HCC"})
    with pytest.raises(library.InputError, match="any of 2 segments: Tumor, Cysts"):
        imported(tmp_path)
    assert np.array_equal(voxels_of(imported(tmp_path, segment="tumor").cases[0].mask), LESION.voxels)


def test_a_structure_is_filled_with_its_holes_left_open(tmp_path):
    def square(k, low, high):
        return [(k, low, low), (k, low, high + 2), (k, high, high + 2), (k, high, low)]

    exam, expected = Exam(tmp_path / "in"), np.zeros(GRID.shape, np.uint8)
    exam.add(1, "t2")
    exam.add_structures(
        9, 1, {"Liver": [square(0, -3, 20)], "GTV": [square(2, 2.5, 8.5), square(2, 4.5, 5.5), square(3, 2.5, 3.5)]}
    )
    expected[2, 3:9, 3:11], expected[2, 5, 5:8], expected[3, 3, 3:6] = 1, 0, 1
    labels(tmp_path, {"patient": "7001", "label": "HCC"})
    with pytest.raises(library.InputError, match="Liver, GTV"):
        imported(tmp_path)
    answer(tmp_path / "study", "GTV")
    assert np.array_equal(voxels_of(imported(tmp_path).cases[0].mask), expected)


def test_a_lesion_drawn_in_another_frame_of_reference_is_not_used(tmp_path):
    exam = Exam(tmp_path / "in")
    exam.add(1, "t2")
    exam.add(2, "scout", FrameOfReferenceUID="1.2.3")
    exam.add_structures(9, 2, {"GTV": [[(2, 2, 2), (2, 2, 9), (2, 9, 9)]]})
    with pytest.raises(library.InputError, match="frame of reference"):
        imported(tmp_path)


def test_a_markups_file_beside_the_dicom_files_marks_the_lesion(tmp_path):
    Exam(tmp_path / "in/a/DICOM").add(1, "t2")
    points = [{"label": "F-1", "position": (CENTRE_MM * (-1, -1, 1)).tolist()}]
    markups = {"markups": [{"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": points}]}
    (tmp_path / "in/a/F.mrk.json").write_text(json.dumps(markups))
    assert list(imported(tmp_path).cases[0].point_mm.values()) == pytest.approx(CENTRE_MM)


def test_a_mask_is_not_given_to_a_patients_other_exam(tmp_path):
    for date in ("20240305", "20240920"):
        exam = Exam(tmp_path / "in", date=date)
        exam.add(1, "t2", FrameOfReferenceUID="1.2.3")
    exam.add_structures(9, 1, {"GTV": [[(2, 2, 2), (2, 2, 9), (2, 9, 9)]]})
    save(tmp_path / "in/mask.nii.gz", LESION)
    study = imported(tmp_path)
    assert [case.is_marked for case in study.cases] == [False, True]
    assert "beside several exams" in problem_of(study, "source")


def test_slicers_database_gives_the_patients_of_the_table_and_is_not_changed(tmp_path):
    copied = Exam(tmp_path / "in/dicom", "1").add(1, "t2")
    linked = [path for patient in "23" for path in Exam(tmp_path / "elsewhere", patient).add(1, "t2")]
    with closing(sqlite3.connect(tmp_path / "in/ctkDICOM.sql")) as database, database:
        database.execute("CREATE TABLE Images (SOPInstanceUID, Filename, SeriesInstanceUID)")
        names = [f"dicom/{path.name}" for path in copied] + list(map(str, linked))
        database.executemany("INSERT INTO Images (Filename) VALUES (?)", zip(names))
    before = (tmp_path / "in/ctkDICOM.sql").read_bytes()
    table = write_rows(tmp_path / "t.csv", [{"patient": "1", "label": "a"}, {"patient": "2", "label": "b"}])
    assert [case.label for case in imported(tmp_path, labels=table).cases] == ["a", "b"]
    assert (tmp_path / "in/ctkDICOM.sql").read_bytes() == before


def test_a_second_import_reads_only_what_changed(tmp_path, monkeypatch):
    exams = [Exam(tmp_path / "in", patient) for patient in "12"]
    for exam in exams:
        exam.add(1, "t2")
    imported(tmp_path)
    read = []
    for module, name in ((index, "read_header"), (conversion, "read_stack")):
        work = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, name=name, work=work: read.append(name) or work(*given))
    imported(tmp_path)
    assert read == []
    exams[1].series[1][2].PixelData = bytes(2 * 14 * 16)
    exams[1].save(exams[1].series[1][2])
    assert not voxels_of(imported(tmp_path).cases[1].scans["T2"])[2].any()
    assert read == ["read_header", "read_stack"]


def test_a_full_disk_leaves_the_study_whole(tmp_path, monkeypatch):
    def fill_up(image, path):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device", str(path))

    Exam(tmp_path / "in").add(1, "t2", volume(0))
    imported(tmp_path)
    Exam(tmp_path / "in").add(1, "t2", volume(1))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("nibabel.save", fill_up)
        imported(tmp_path)
    assert_same(library.Study.open(tmp_path / "study").cases[0].scans["T2"], volume(0))
    assert_same(imported(tmp_path).cases[0].scans["T2"], volume(1))
