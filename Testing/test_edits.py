"""What the panels do to a study, without the panels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.cli.messages import decode, encode
from TumorTransformerLib.imaging.geometry import AXIAL, Grid
from TumorTransformerLib.study.edits import edit_cases, set_sequences
from TumorTransformerLib.study.results import current_results, results_folder
from TumorTransformerLib.study.stamps import case_stamp, files_of
from TumorTransformerLib.study.worklist import Entry, chosen

from .helpers import TINY, ball, problem_of, rows_of, save, scan, write_case


def test_a_rejected_sequence_is_missing_until_it_is_accepted_and_never_carries_a_mask(tmp_path):
    other = Grid.centred((10, -20, 30), AXIAL, 2.5, 28)
    write_case(tmp_path / "in/a", sequences=("T1", "T2"))
    folder = write_case(tmp_path / "in/b", 1)
    save(folder / "T2.nii.gz", scan(2, mask=ball(grid=other)))
    save(folder / "mask.nii.gz", ball(grid=other))
    study = library.import_study(tmp_path / "in", tmp_path / "study", reference="T1").folder
    library.prepare(study)
    for case in "ab":
        library.review(study, case, "t2", "reject")
    prepared = library.prepare(study)
    assert [prepared.missing(case) for case in prepared.cases] == [["T2"]]
    assert "drawn on T2, whose alignment was rejected" in problem_of(prepared, "b")
    library.review(study, "a", "T2", "accept")
    prepared = library.prepare(study)
    assert not prepared.missing(prepared.cases[0]) and rows_of(study / "registration.csv")[0]["status"] == "corrected"


def test_one_case_gets_the_answer_that_it_gets_among_all_and_leaves_the_others_rows(small_run, small_study, tmp_path):
    new = write_case(tmp_path / "visit", 90, ("T1", "T2"))
    files = {name: str(new / f"{name}.nii.gz") for name in ("T1", "T2", "mask")}
    edit_cases(small_study, {"000": {"patient": "p"}, "001": {"patient": "p", **files}})
    model = library.load_model(small_run.model, device="cpu")
    everyone = library.predict(model, small_study, tmp_path / "all").cases
    assert library.predict(model, small_study, tmp_path / "one", cases=["001"]).cases == everyone[1:2]
    assert (
        everyone[1].scored_by == everyone[0].scored_by != "all folds"
        and len(rows_of(small_study / "registration.csv")) == 8
    )
    with pytest.raises(InputError, match="no case 1001"):
        library.predict(model, small_study, tmp_path / "one", cases=["1001"])


def test_only_edits_that_the_model_would_see_outdate_a_result(small_run, small_study):
    library.predict(small_run.model, small_study, results_folder(small_study, small_run.model), device="cpu")
    edit_cases(small_study, {"000": {"label": "other"}, "001": {"mask": "", "x": "14", "y": "-16", "z": "33"}})
    library.review(small_study, "002", "T2", "reject")
    study = library.Study.open(small_study)
    assert {case.id for case in study.cases} - set(current_results(study, small_run.model)) == {"001", "002"}
    set_sequences(study, "T2", {})
    assert not current_results(library.Study.open(small_study), small_run.model)


@pytest.mark.parametrize("model", ["radioformer", "pg3d"])
def test_the_estimate_grows_with_the_schedule_and_trains_nothing(small_study, tmp_path, model):
    settings = TINY if model == "radioformer" else {"voxels": 4096}
    short, long = (
        library.estimate(
            small_study, tmp_path / "run", model=model, device="cpu", settings=settings | {"epochs": epochs}
        )
        for epochs in (10, 100_000)
    )
    assert long.seconds > 20 * short.seconds and short.recipe == "quick" and not (tmp_path / "run").exists()


def test_a_confident_mistake_is_wrong_and_sure():
    entries = [
        Entry("c10", "a", "ready", "b", 0.9),
        Entry("c9", "a", "ready", "b", 0.8),
        Entry("c1", "a", "ready", "b", 0.6),
    ]
    entries += [Entry("c2", "HCC", "ready", "hcc", 0.99), Entry("c3", "", "ready", "b", 0.99)]
    assert [entry.case for entry in chosen(entries, "Confident mistakes", "", "Case", False)] == ["c9", "c10"]


@given(st.dictionaries(st.text() | st.just("$voxels"), st.text()))
def test_any_text_and_a_volume_reach_the_worker_as_one_line(tmp_path_factory, cells):
    folder, volume = tmp_path_factory.mktemp("exchange"), ball()
    line = encode({"cells": cells, "mask": volume}, folder)
    message = decode(line, folder)
    assert line.count(b"\n") == 1 and message["cells"] == cells and not any(folder.iterdir())
    assert np.array_equal(message["mask"].voxels, volume.voxels) and message["mask"].grid.matches(volume.grid)


def test_an_edit_to_one_view_outdates_the_lesions_other_views(small_study):
    def stamps():
        study = library.Study.open(small_study)
        return [case_stamp(study, case) for case in study.cases[:3]]

    edit_cases(
        small_study,
        {case: {"patient": "p", "lesion": lesion} for case, lesion in zip(("000", "001", "002"), "aab", strict=True)},
    )
    before = stamps()
    edit_cases(small_study, {"001": {"mask": ""}})
    assert [now == earlier for now, earlier in zip(stamps(), before, strict=True)] == [False, False, True]


def test_a_detached_header_is_stamped_with_its_own_voxel_files_and_no_neighbours(tmp_path):
    for name in ("a.mhd", "a.raw.gz", "a1.mhd", "a1.raw", "a-b.raw", "a", "b.raw"):
        (tmp_path / name).touch()
    assert {path.name for path in files_of(tmp_path / "a.mhd")} == {"a.mhd", "a.raw.gz"}
    (tmp_path / "a.raw.gz").rename(tmp_path / "a.zraw")
    assert {path.name for path in files_of(tmp_path / "a.mhd")} == {"a.mhd", "a.zraw"}
