import shutil

import numpy as np
import openpyxl
import pytest
import SimpleITK as sitk
from hypothesis import example, given
from hypothesis import strategies as st

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.imaging.itk import to_image
from TumorTransformerLib.imaging.reading import read_volume
from TumorTransformerLib.jobs.importing import import_again
from TumorTransformerLib.study.columns import read_cohort_table
from TumorTransformerLib.study.tables import parse_number, read_table, write_table

from .helpers import ball, problem_of, rows_of, save, scan, write_case, write_rows

CLEAN = "case,label\n007,bénin\n010,HCC\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace(",", ";").replace("\n", "\r").encode(),
        ("Liver cohort, 2024;\n\n" + CLEAN.replace(",", ";") + ";\n\n").encode(),
        ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
        ' Case ID , "Label"\n\n007 , "bénin"\n,\n010,HCC '.encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    rows = read_cohort_table(tmp_path / "t.csv", None).rows
    assert rows == [{"case": "007", "label": "bénin"}, {"case": "010", "label": "HCC"}]


@given(st.text(st.characters(min_codepoint=0x4E00, max_codepoint=0x9FA5), min_size=1, max_size=6))
@example("薄剑懊廖薄")
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    (path := tmp_path_factory.mktemp("table") / "t.csv").write_bytes(
        f"Patient ID,Diagnosis\n007,{text}\n010,HCC\n".encode()
    )
    assert read_cohort_table(path, None).rows[0]["label"] == text


def test_a_study_may_lie_inside_its_source(tmp_path):
    write_case(tmp_path / "a")
    assert library.import_study(tmp_path, tmp_path / "study").problems == []


def test_a_workbook_with_a_cover_sheet_a_title_and_merged_cells_is_read(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes", "by", "the resident"])
    sheet = workbook.create_sheet("Cohort")
    for row in (["Liver cohort"], [], ["Case", "Patient", "Grade"], [7, "p", 2], ["010", None, 3.0]):
        sheet.append(row)
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("B4:B5")
    workbook.save(tmp_path / "t.xlsx")
    rows = read_cohort_table(tmp_path / "t.xlsx", "grade").rows
    assert rows == [{"case": "7", "patient": "p", "label": "2"}, {"case": "010", "patient": "p", "label": "3"}]


@given(st.text(st.characters(exclude_categories=["Cs", "Cc", "Cf", "Z"]), min_size=1, max_size=12))
@example("=1+1")
@example("'=x")
@example("-ve")
def test_what_we_write_is_no_formula_and_reads_back(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(path, ["case", "label"], [{"case": "a", "label": text}])
    assert not rows_of(path)[0]["label"].startswith(("=", "@"))
    assert read_table(path, lambda row: "case" in row).rows == [{"case": "a", "label": text}]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("case,label,Label\na,b,c\n", "two columns"),
        ("case,label\na,cyst, simple\n", "Line 2"),
        ('case,label\na,"cyst\nb,HCC\n', "quote"),
        ("name,kind\nx,y\n", "no column of case IDs"),
        ("case,patient,age\na,p,54\n", "--label"),
        ("case,age,grade\na,1,2\n", "--label"),
        ("case,label\nx,y\n", "No row"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, content, words):
    write_case(tmp_path / "in/a")
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(InputError, match=words):
        library.import_study(tmp_path / "in", tmp_path / "study", labels=tmp_path / "t.csv")


@pytest.mark.parametrize("text", ["-16.25", "-16,25", "\u221216.25", "\u201316.25", "-\uff11\uff16.25", "-1.625E1"])
def test_a_coordinate_is_read_however_it_was_typed(text):
    assert parse_number(text) == -16.25


def test_ids_that_lost_their_zeros_match_only_when_unique(tmp_path):
    for name in ("0007", "08", "008", "9", "orphan"):
        write_case(tmp_path / "in" / name)
    labels = {"7": "HCC", "8": "HCC", "9": "hcc. ", "11": "cyst"}
    write_rows(tmp_path / "in/labels.csv", [{"case": case, "label": label} for case, label in labels.items()])
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    found = {row["case"]: row["label"] for row in rows_of(study.folder / "cohort.csv")}
    assert found == {"0007": "HCC", "008": "", "08": "", "9": "HCC", "orphan": ""}
    assert "matched to the row for 7" in problem_of(study, "0007")
    assert "could be the folder 008 or 08" in problem_of(study, "8")
    assert "has no folder" in problem_of(study, "11")
    assert "no row" in problem_of(study, "orphan")


def test_rows_that_disagree_about_one_case_are_not_guessed_between(tmp_path):
    for name in "abc":
        write_case(tmp_path / "in" / name)
    rows = [("a", "HCC"), ("a", "cyst"), ("b", "HCC"), ("b", "HCC"), ("c", "N/A")]
    write_rows(tmp_path / "in/labels.csv", [{"case": case, "label": label} for case, label in rows])
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    assert [(case.id, case.label) for case in study.cases] == [("b", "HCC"), ("c", "")]
    assert "several different rows" in problem_of(study, "a")


def test_a_cohort_table_keeps_patients_gaps_and_other_columns(tmp_path):
    write_case(tmp_path / "患者 é/a", sequences=("T1", "T2"))
    (tmp_path / "患者 é/broken.nii.gz").write_text("not an image")
    files = {"T1": "患者 é\\a\\T1.nii.gz", "T2": "患者 é/a/T2.nii.gz", "Mask": "患者 é/a/mask.nii.gz"}
    rows = [
        {"case": "01", "Patient ID": "p", "Site": "north", **files},
        {"case": "02", "Patient ID": "p", **files, "T1": ""},
        {"case": "03", **files, "T2": "gone.nii.gz"},
        {"case": "04", **files, "T2": "患者 é/broken.nii.gz"},
    ]
    library.import_study(write_rows(tmp_path / "t.csv", rows), tmp_path / "研究")
    study = library.Study.open(tmp_path / "研究")
    found = [(case.id, case.patient, list(case.scans), case.others["Site"]) for case in study.cases]
    assert found == [("01", "p", ["T1", "T2"], "north"), ("02", "p", ["T2"], "")]
    assert "gone.nii.gz does not exist" in problem_of(study, "03")
    assert "broken.nii.gz cannot be read" in problem_of(study, "04")
    assert [list(case.findings.statistics) for case in library.prepare(study.folder).cases] == [["T1", "T2"], ["T2"]]


def test_file_names_may_carry_the_case_and_any_letter_case(tmp_path):
    for case, names in {"P1": ("P1_FLAIR.nii.gz", "P1_seg.nii.gz"), "P2": ("flair.nrrd", "Mask.mha")}.items():
        save(tmp_path / "in" / case / names[0], scan())
        save(tmp_path / "in" / case / names[1], ball())
    (tmp_path / "in/P2/._flair.nrrd").write_text("left by macOS")
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    assert [(list(case.scans), case.mask.name) for case in study.cases] == [
        (["FLAIR"], "P1_seg.nii.gz"),
        (["FLAIR"], "Mask.mha"),
    ]


def test_importing_again_keeps_hand_edits_and_choices(small_source, tmp_path):
    study = library.import_study(small_source, tmp_path / "study", reference="t2", scaling={"T2": "100"}).folder
    edited = (study / "cohort.csv").read_bytes().replace(b"dim", b"faint")
    (study / "cohort.csv").write_bytes(edited)
    assert library.Study.open(study).cases[0].label == "faint"
    again = library.import_study(small_source, study)
    assert (again.reference, again.scaling["T2"]) == ("T2", "100")
    assert (study / "cohort.csv").read_bytes() == edited
    library.import_study(small_source, study, classes=["bright"])
    assert [path.read_bytes() for path in study.glob("cohort-edited-*.csv")] == [edited]


def test_a_users_own_table_is_never_overwritten(tmp_path):
    write_case(tmp_path / "a")
    table = write_rows(tmp_path / "cohort.csv", [{"case": "a", "T1": "a/T1.nii.gz"}])
    with pytest.raises(InputError, match="another folder"):
        library.import_study(table, tmp_path)


def test_only_changed_cases_are_prepared_again(small_source, tmp_path):
    source = shutil.copytree(small_source, tmp_path / "in")
    study = library.import_study(source, tmp_path / "study").folder
    before = library.prepare(study)
    stamps = {path: path.stat().st_mtime_ns for path in before.folder.glob("crops/*")}
    save(source / "003/T2.nii.gz", scan(99))
    (source / "005/T1.nii.gz").unlink()
    after = library.prepare(study)
    assert [case.id for case in after.cases if case not in before.cases] == ["003"]
    assert "T1.nii.gz cannot be opened" in problem_of(after, "005")
    untouched = [path for path in stamps if path.exists()]
    assert len(untouched) == 2 * 6 and all(path.stat().st_mtime_ns == stamps[path] for path in untouched)


def test_a_study_from_a_later_release_is_refused(small_study):
    path = small_study / "study.json"
    path.write_text(path.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(InputError, match="Upgrade"):
        library.prepare(small_study)


def test_importing_again_carries_edits_over_and_names_a_clash(small_source, tmp_path):
    source = shutil.copytree(small_source, tmp_path / "in")
    study = library.import_study(source, tmp_path / "study").folder
    rows = rows_of(study / "cohort.csv")
    rows[0] |= {"mask": "", "x": "14", "y": "-16", "z": "33"}
    rows[1]["label"] = rows[2]["label"] = "mine"
    write_rows(study / "cohort.csv", [*rows[:-1], rows[3] | {"case": "added"}])
    (source / "labels.csv").write_text((source / "labels.csv").read_text().replace("002,dim", "002,theirs"))
    write_case(source / "new", sequences=("T1", "T2"))
    assert "label changed both in the source and in cohort.csv" in problem_of(import_again(study), "002")
    cases = {case.id: case for case in import_again(study).cases}
    assert list(cases) == ["000", "001", "002", "003", "004", "005", "006", "new", "added"]
    assert (cases["000"].mask, cases["000"].point_mm) == (None, {"x": 14, "y": -16, "z": 33})
    assert (cases["001"].label, cases["002"].label) == ("mine", "theirs")


@pytest.mark.parametrize(("name", "as_vectors"), [("DWI.nii.gz", False), ("DWI.nrrd", True), ("DWI.mha", False)])
def test_a_4d_file_is_split_into_ordered_labelled_volumes(tmp_path, name, as_vectors):
    images = [to_image(scan(seed)) for seed in range(3)]
    (tmp_path / "in/a").mkdir(parents=True)
    sitk.WriteImage(sitk.Compose(images) if as_vectors else sitk.JoinSeries(images), str(tmp_path / "in/a" / name))
    assert library.import_study(tmp_path / "in", tmp_path / "plain").sequences == ["DWI_1", "DWI_2", "DWI_3"]
    (tmp_path / "in/a/DWI.bval").write_text("0 800 50\n")
    rows = [{"case": case, "DWI": f"in/a/{name}{choice}"} for case, choice in (("a", ""), ("b", "#b800"), ("c", "#b9"))]
    study = library.import_study(write_rows(tmp_path / "t.csv", rows), tmp_path / "study")
    for path in (study.cases[0].scans["DWI_b800"], study.cases[1].scans["DWI"]):
        assert np.array_equal(read_volume(path).voxels, scan(1).voxels) and read_volume(path).grid.matches(scan().grid)
    assert "3 volumes (b0, b800, b50)" in problem_of(study, "c")
