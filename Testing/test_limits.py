"""Files that are too large, or claim to be, are refused before any memory is spent on them."""

import gzip
import zipfile

import nibabel
import numpy as np
import openpyxl
import pytest

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.imaging.reading import read_grid, read_volume
from TumorTransformerLib.study import store, tables

from .helpers import ball, problem_of, save, scan, write_case


def test_headers_that_claim_too_much_and_short_files_stop_their_case_at_import(tmp_path):
    for name in ("good", "short", "short_gz", "vast", "vast_4d", "vast_nrrd", "hollow"):
        write_case(tmp_path / "in" / name, sequences=["T1"] * name.startswith(("good", "short_gz")))
    for path in (tmp_path / "in/short_gz/T1.nii.gz", save(tmp_path / "in/short/T1.nii", scan())):
        path.write_bytes(path.read_bytes()[:-2000])
    for name, shape in {"vast": (30000,) * 3, "vast_4d": (30000, 30000, 30000, 2), "hollow": (990,) * 3}.items():
        header = nibabel.Nifti1Header()
        header.set_data_shape(shape)
        header.set_data_dtype(np.float64)
        (tmp_path / "in" / name / "T1.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(100)))
    (tmp_path / "in/vast_nrrd/T1.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 30000 30000 30000\nendian: little\nencoding: raw\n\n00"
    )
    study = library.import_study(tmp_path / "in", tmp_path / "study")
    assert [case.id for case in study.cases] == ["good"]
    assert all("cut short" in problem_of(study, name) for name in ("short", "short_gz", "hollow"))
    assert all("the limit is 1,000,000,000" in problem_of(study, name) for name in ("vast", "vast_4d", "vast_nrrd"))


def test_a_file_compressed_in_blocks_is_not_taken_for_a_short_one(tmp_path):
    content = save(tmp_path / "a.nii", ball()).read_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(content[:9000]) + gzip.compress(content[9000:]))
    assert read_grid(tmp_path / "a.nii.gz").shape == ball().grid.shape
    assert np.array_equal(read_volume(tmp_path / "a.nii.gz").voxels, ball().voxels)


def test_small_files_that_stand_for_vast_tables_are_refused(tmp_path, monkeypatch):
    workbook = openpyxl.Workbook()
    workbook.active.append(["case", "label"])
    workbook.active["XFD1048576"] = "stray"
    workbook.save(tmp_path / "corner.xlsx")
    (tmp_path / "wide.csv").write_text(",".join(["case", *map(str, range(5000))]) + "\na" * 5000)
    with zipfile.ZipFile(tmp_path / "swollen.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2_000_000))
    monkeypatch.setattr(tables, "MOST_EXPANDED_BYTES", 1_000_000)
    for name, words in {"corner.xlsx": "cells", "wide.csv": "cells", "swollen.xlsx": "expands"}.items():
        with pytest.raises(InputError, match=words):
            library.import_study(tmp_path / name, tmp_path / "study")
    with pytest.raises(InputError, match="Unpack it"):
        library.import_study((tmp_path / "swollen.xlsx").rename(tmp_path / "export.zip"), tmp_path / "study")


def test_an_import_that_stops_between_its_two_files_leaves_the_earlier_study(tmp_path, monkeypatch):
    write_case(tmp_path / "in/a")
    library.import_study(tmp_path / "in", tmp_path / "study")
    write_case(tmp_path / "in/a", sequences=("T1", "T2"))

    def stop(path, content):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "write_bytes", stop)
        library.import_study(tmp_path / "in", tmp_path / "study")
    assert library.Study.open(tmp_path / "study").sequences == ["T1"]
    library.import_study(tmp_path / "in", tmp_path / "study")
    assert library.Study.open(tmp_path / "study").sequences == ["T1", "T2"]
