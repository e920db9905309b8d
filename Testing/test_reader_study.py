import shutil
from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from TumorTransformerLib import InputError
from TumorTransformerLib.jobs.collecting import reading_report
from TumorTransformerLib.jobs.planning import plan_reader_study
from TumorTransformerLib.reading.answers import now
from TumorTransformerLib.reading.images import read_image
from TumorTransformerLib.reading.intervals import SHARE, Jackknife, over_sparse_reads
from TumorTransformerLib.reading.rounds import Design, Item, Round
from TumorTransformerLib.reading.sampling import draw_sample, plan_passes
from TumorTransformerLib.reading.session import Session

from .helpers import problem_of, python, rows_of
from .independent_statistics import check_report
from .scripted_readers import NODULE_MM, READERS, cohort, picture_study, planned, read

STORED = Path(__file__).parent / "stored/reading-1"


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return picture_study(tmp_path_factory.mktemp("pictures"), cohort(30))


@pytest.fixture(scope="module")
def finished(pictures, tmp_path_factory):
    study = planned(pictures, tmp_path_factory.mktemp("round"))
    for reader in READERS:
        read(study, reader)
    reading_report(study.folder)
    return study


def test_the_report_matches_values_worked_out_independently(finished):
    check_report(finished.folder / "report", cohort(30))


def test_readers_who_agree_by_luck_on_a_few_reads_get_no_narrow_interval():
    followed = np.zeros((2, 20, 2))
    followed[0, :10], followed[1, 10:] = np.eye(2)[np.arange(10) % 2], np.eye(2)[np.arange(10) % 2]
    readers = [Jackknife.of(lambda counts: counts[..., 1] / counts.sum(axis=-1), own) for own in followed]
    estimate = over_sparse_reads(readers).skewed_estimate(SHARE)
    assert [estimate.low, estimate.high] == pytest.approx(stats.binomtest(10, 20).proportion_ci(), abs=0.03)


def test_the_imrmc_file_holds_each_truth_once_and_each_read(finished):
    header, body = (finished.folder / "report/reads.imrmc").read_text().split("BEGIN DATA:\n")
    lines = {tuple(line.split(",")) for line in body.splitlines()}
    assert header.endswith("N0: 12\nN1: 18\nNR: 5\nNM: 2\n") and len(lines) == 30 + 300
    scores = {"3": "1", "4a": "2", "4b": "3", "4c": "4", "5": "5"}
    for row in rows_of(finished.folder / "report/answers.csv"):
        assert ("truth", f"case{row['code']}", "truth", row["positive"]) in lines
        assert (f"reader{row['reader'][1]}", f"case{row['code']}", row["condition"], scores[row["answer"]]) in lines


def test_neither_the_pack_nor_the_page_says_who_or_what_a_case_is(finished, pictures):
    for path in finished.pack.folder.rglob("*.*"):
        content = path.name.encode() + path.read_bytes()
        assert not any(word in content for word in (b"secret", b"malignant", b"label", str(pictures.parent).encode()))
    assert "secret" not in (finished.folder / "report/report.html").read_text("utf-8")


def test_a_finished_study_opens_as_finished_and_cannot_be_changed(finished):
    session = Session(Round.open(finished.folder).pack, "R1")
    assert (session.state, session.read) == ("finished", 30)
    with pytest.raises(InputError):
        session.choose("3")


def test_the_sample_is_seeded_stratified_and_the_same_whatever_the_model_says(pictures, tmp_path):
    def cases(name, **design):
        return [item.cases[0] for item in planned(pictures, tmp_path / name, per_category=2, **design).items.values()]

    sample = cases("right", suggest=lambda case: case.split("_")[1])
    assert sample == cases("wrong", suggest=lambda case: "5") != cases("other", seed=1)
    assert set(Counter(case.split("_")[1] for case in sample).values()) == {2}
    assert "enriched" in " ".join(reading_report(tmp_path / "right").cautions)
    assert cases("failed", suggest=lambda case: "3" * (case != sample[0])) == sample[1:]
    assert "1 drawn lesions could not be packed" in " ".join(reading_report(tmp_path / "failed").cautions)


def test_a_study_with_a_test_split_is_sampled_from_that_split(tmp_path):
    rows = [row | {"split": "test" if number < 4 else "train"} for number, row in enumerate(cohort(6))]
    study = planned(picture_study(tmp_path, rows), tmp_path / "round", reference="panel", endpoint="accuracy")
    assert {item.cases[0] for item in study.items.values()} == {row["case"] for row in rows[:4]}


def test_a_cases_number_says_nothing_of_its_category():
    items = [Item([str(number)], str(number), "rare" if number < 5 else "common") for number in range(100)]
    rare = [[item.label == "rare" for item in draw_sample(items, 5, seed)] for seed in range(300)]
    assert np.mean(rare, axis=0) == pytest.approx([0.5] * 10, abs=0.12)


@given(st.integers(0, 1000), st.integers(4, 30))
def test_a_crossover_reads_each_lesion_once_each_way_with_the_washout_between(seed, count):
    items = {str(n): Item([str(n)], str(n // 2), "ab"[n % 3 == 0]) for n in range(count)}
    plan = plan_passes(["A", "B"], items, Design("panel", "accuracy", [], False, "crossover", 28), seed)
    for passes in plan.values():
        assert [one.washout_days for one in passes] == [0, 0, 28, 0]
        assert sorted(passes[0].codes + passes[1].codes) == sorted(items)
        for first, second in ((passes[0], passes[3]), (passes[2], passes[1])):
            assert (first.condition, second.condition) == ("unaided", "aided") and {*first.codes} == {*second.codes}
        assert not {items[c].patient for c in passes[0].codes} & {items[c].patient for c in passes[1].codes}
    assert set(plan["A"][0].codes) == set(plan["B"][1].codes)


def test_no_suggestion_shows_until_the_first_answers_are_locked_and_the_washout_is_over(pictures, tmp_path):
    study = planned(pictures, tmp_path, per_category=1, washout_days=7, reference="panel", endpoint="kappa")
    session = Session(study.pack, "R1")
    with pytest.raises(InputError, match="unread cases: 5"):
        session.lock()
    while session.state == "reading":
        assert session.suggestion is None
        session.choose("3")
    session.step(-1)
    second_window = Session(study.pack, "R1")
    session.step(1)
    session.lock()
    with pytest.raises(InputError, match="locked"):
        second_window.choose("5")
    assert session.state == Session(study.pack, "R1", lambda: now() + timedelta(days=6.9)).state == "washout"
    later = Session(study.pack, "R1", lambda: now() + timedelta(days=7.1))
    assert later.suggestion.boxes == {"image": NODULE_MM} and later.first_answer == ""


def test_reading_time_runs_only_while_the_case_is_shown(pictures, tmp_path, monkeypatch):
    pack, clock = planned(pictures, tmp_path, per_category=2).pack, [0]
    monkeypatch.setattr("TumorTransformerLib.reading.session.time", type("Time", (), {"monotonic": lambda: clock[0]}))
    session = Session(pack, "R1")
    for moment, action in [(10, session.start_clock), (13, session.stop_clock), (50, session.start_clock)]:
        clock[0] = moment
        action()
    clock[0] = 54
    session.choose("3")
    session.step(-1)
    assert session.answer.seconds == 7


def test_unread_lesions_are_never_scored_and_a_reader_with_too_few_is_named(pictures, tmp_path):
    study = planned(pictures, tmp_path, readers=["<b>all", "=most", "few"], reference="panel", endpoint="accuracy")
    for reader, count in zip(study.pack.readers, (60, 50, 33), strict=True):
        read(study, reader, count, answer=lambda reader, case, suggested: case.split("_")[1])
    report = reading_report(tmp_path)
    rows = rows_of(tmp_path / "report/endpoint.csv")
    assert [(row["Reader"], row["Aided"], row["Aided low"]) for row in rows] == [
        (name, "1.0", "") for name in ("<b>all", "'=most", "Mean of readers")
    ]
    assert [row["Read both ways"] for row in rows_of(tmp_path / "report/reads.csv")] == ["30", "20", "3"]
    assert report.verdict.startswith("Reading is not complete") and "both ways: few." in " ".join(report.cautions)
    assert "<b>all" not in report.page.read_text("utf-8")


def test_the_views_of_a_lesion_are_one_case_with_one_suggestion(tmp_path):
    rows = [row | {"patient": row["case"]} for row in cohort(10)]
    views = [rows[0] | {"case": "secret_3_again"}, rows[1] | {"case": "secret_5_again", "label": "5"}]
    source = picture_study(tmp_path, [row | {"lesion": "1"} for row in rows + views])
    study = planned(source, tmp_path / "round", suggest=lambda case: "4b")
    (code,) = [code for code, item in study.items.items() if len(item.cases) == 2]
    assert [view.title for view in study.pack.views[code]] == ["View 1: image", "View 2: image"]
    assert study.pack.suggestion(code).probabilities["4b"] == pytest.approx(0.6)
    assert len(study.items) == 9 and "differ in label" in problem_of(study, "secret_4a_01")


@pytest.mark.parametrize(
    ("design", "words"),
    [
        ({"endpoint": "accuracy"}, "come from readers, not from pathology"),
        ({"positive": ["3"]}, "Every category"),
        ({"categories": ["3", "4a", "5"]}, "may suggest 4b, 4c"),
        ({"reference_readers": ["R9"]}, "not among the readers"),
        ({"reference": "panel", "per_category": 1}, "fewer than two negative patients"),
    ],
)
def test_a_design_that_cannot_answer_its_question_is_refused(pictures, tmp_path, design, words):
    with pytest.raises(InputError, match=words):
        planned(pictures, tmp_path, **design)


def test_suggestions_for_mri_are_those_of_the_fold_that_never_saw_the_patient(small_run, small_study, tmp_path):
    design = {"readers": ["A", "B"], "reference": "pathology", "endpoint": "accuracy", "per_category": 2}
    study = plan_reader_study(small_study, small_run.model, tmp_path / "round", **design, device="cpu")
    held_out = {row["case"]: row for row in rows_of(small_run.folder / "predictions.csv")}
    for code, item in study.items.items():
        assert study.pack.suggestion(code).probabilities["dim"] == pytest.approx(
            float(held_out[item.cases[0]]["p_dim"])
        )
        assert [view.title for view in study.pack.views[code]] == ["T1", "T2"]
        assert read_image(study.pack.image_path(code, 1)).voxels.shape == (20, 36, 36)
    for reader in "AB":
        read(study, reader, answer=lambda reader, case, suggested: suggested or "dim")
    assert "0.500 unaided" in reading_report(study.folder).verdict
    assert (study.folder / "report/reads-dim.imrmc").is_file()


def test_rounds_of_format_1_give_the_results_that_they_gave(tmp_path):
    """Never regenerate Testing/stored/. These rounds are synthetic."""
    stored = shutil.copytree(STORED, tmp_path / "stored")
    for name in ("annotation", "study"):
        assert reading_report(stored / name).verdict == (stored / f"{name}.txt").read_text()


def test_reading_and_refereeing_need_only_what_slicer_bundles():
    absent = ("torch", "sklearn", "nibabel", "pydantic", "jinja2", "matplotlib", "filelock", "safetensors")
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "from TumorTransformerLib.reading import consensus, images, rounds, rules, session;"
        "found = rounds.Round.open(sys.argv[1]); print(consensus.Consensus(found).counts()['referee'],"
        "session.Session(found.pack, 'R1').state, images.read_image(found.pack.image_path('1', 0)).voxels.shape)"
    )
    assert python("-c", script, STORED / "annotation").stdout.strip() == "1 finished (1, 30, 48)"
