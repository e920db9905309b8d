import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.imaging.geometry import AXIAL, Grid, affine
from TumorTransformerLib.jobs.collecting import agreed_study, merge_answers, reading_report
from TumorTransformerLib.jobs.planning import plan_annotation
from TumorTransformerLib.reading.answers import progress_of
from TumorTransformerLib.reading.consensus import Consensus
from TumorTransformerLib.reading.images import fitted_box, read_image
from TumorTransformerLib.reading.pack import Pack
from TumorTransformerLib.reading.ratings import agreement
from TumorTransformerLib.reading.scales import Scale
from TumorTransformerLib.reading.session import Session

from .helpers import SMALL, problem_of
from .scripted_readers import NODULE, NODULE_MM, READERS, cohort, picture_study, planned

ELSEWHERE_MM = [0.0, 5.0, -0.5, 2.0, 7.0, 0.5]


@pytest.fixture
def annotation(tmp_path):
    return plan_annotation(picture_study(tmp_path, cohort(5)), tmp_path / "round", readers=READERS)


def annotate(pack, reader, answers):
    """`answers` gives a category and a box for some codes."""
    session = Session(pack, reader)
    for _ in pack.views:
        if session.code not in answers:
            session.step(1)
            continue
        session.draw(answers[session.code][1])
        session.choose(answers[session.code][0])
    return session


@pytest.fixture
def annotated(annotation):
    votes = {"1": "5 5 5 5 5", "2": "4a 4a 4b 4a 4a", "3": "3 3 3 4a 4a", "4": "4c 4c 4c 4c 4c", "5": "3 3 3"}
    for number, reader in enumerate(READERS):
        box = np.add(NODULE_MM, (number - 2) * np.array([0.25, 0.25, 0] * 2)).tolist()
        answers = {code: (each.split()[number], box) for code, each in votes.items() if number < len(each.split())}
        annotate(annotation.pack, reader, answers | ({"4": ("4c", ELSEWHERE_MM)} if number < 2 else {}))
    return annotation


def test_four_to_one_settles_a_case_and_the_rest_goes_to_the_referee(annotated):
    verdicts = Consensus(annotated).verdicts
    assert [(verdict.status, verdict.category) for verdict in verdicts.values()] == [
        ("unanimous", "5"),
        ("majority", "4a"),
        ("disputed", ""),
        ("disputed", ""),  # one category, but two different lesions
        ("waiting", ""),
    ]
    assert verdicts["2"].box == NODULE_MM
    assert Consensus(replace(annotated, majority=3)).verdicts["3"].category == "3"
    Consensus(annotated).decide("3", "4b", NODULE_MM)
    assert Consensus(annotated).counts() == {"unanimous": 1, "majority": 1, "referee": 1, "disputed": 1, "waiting": 1}


def test_agreed_labels_and_boxes_make_a_study_that_knows_its_annotators(annotated, tmp_path):
    before = (tmp_path / "study/cohort.csv").read_bytes()
    Consensus(annotated).decide("3", "4b", ELSEWHERE_MM)
    agreed = library.Study.open(agreed_study(annotated.folder, tmp_path / "agreed").folder)
    case_of = {code: item.cases[0] for code, item in annotated.items.items()}
    assert {case.id: (case.label, case.box_mm) for case in agreed.cases} == {
        case_of["1"]: ("5", NODULE),
        case_of["2"]: ("4a", NODULE),
        case_of["3"]: ("4b", {"x_min": 0, "y_min": 20, "x_max": 8, "y_max": 28}),
    }
    assert "referee" in problem_of(agreed, case_of["4"]) and "more readers" in problem_of(agreed, case_of["5"])
    assert (tmp_path / "study/cohort.csv").read_bytes() == before
    with pytest.raises(InputError, match="not empty"):
        agreed_study(annotated.folder, tmp_path / "study")

    study = planned(agreed.folder, tmp_path / "next", readers=["r2", "R"], reference="panel", endpoint="accuracy")
    assert "r2 helped to make the labels" in " ".join(reading_report(study.folder).cautions)

    Image.new("L", (48, 30), 9).save(tmp_path / "source" / f"{case_of['1']}.png")
    assert "no longer has the image" in problem_of(agreed_study(annotated.folder, tmp_path / "again"), case_of["1"])


def test_the_report_gives_what_agreement_gives_for_its_table(annotated):
    report = reading_report(annotated.folder)
    found = agreement(report.page.with_name("ratings.csv"))
    assert f"2 of 5 cases are settled. Fleiss's kappa is {found.fleiss_kappa.value:.3f}" in report.verdict
    assert found.ratings == {"R1": 5, "R2": 5, "R3": 5, "R4": 4, "R5": 4}


def test_a_box_on_a_volume_replaces_the_mask_and_is_what_gets_cropped(small_study, tmp_path):
    annotation = plan_annotation(small_study, tmp_path / "round", readers=["A"], categories=["dim", "bright"])
    assert [view.marker_mm for view in annotation.pack.views["1"]] == [pytest.approx([14, -16, 33], abs=1.5)] * 2
    annotate(annotation.pack, "A", {"1": ("dim", [-4, -30, 20, 10, -20, 34])})
    (case,) = library.prepare(agreed_study(annotation.folder, tmp_path / "agreed").folder, recipe="quick").cases
    assert case.label == "dim" and case.crop_grid.centre_mm == pytest.approx([3, -25, 27], abs=0.1)
    assert agreed_study(annotation.folder, tmp_path / "masked", keep_masks=True).cases[0].mask.is_file()


def test_a_picture_keeps_its_colours_and_gets_its_true_scale(tmp_path):
    study = picture_study(tmp_path, cohort(1))
    Image.new("RGBA", (48, 30), (200, 10, 30, 255)).save(tmp_path / "source/secret_3_00.png")
    pack = plan_annotation(study, tmp_path / "round", readers=["A"]).pack
    image = read_image(pack.image_path("1", 0))
    assert image.voxels[0, 0, 0].tolist() == [200, 10, 30] and image.grid.size_mm.tolist() == [1, 7.5, 12]
    assert pack.views["1"][0].marker_mm is None


def test_text_beside_the_scan_of_a_screenshot_does_not_reach_the_pack(tmp_path):
    study, screen = picture_study(tmp_path, cohort(1)), Image.new("L", (400, 300))
    screen.paste(Image.fromarray(np.random.default_rng(0).integers(40, 200, (200, 300), np.uint8)), (50, 70))
    ImageDraw.Draw(screen).text((10, 10), "PATIENT NAME  BI-RADS 5", 255)
    screen.save(tmp_path / "source/secret_3_00.png")
    for blank in (True, False):
        pack = plan_annotation(study, tmp_path / str(blank), readers=["A"], blank_text=blank).pack
        (pixels,) = read_image(pack.image_path("1", 0)).voxels
        assert pixels[:50].any() != blank and (pixels == screen)[75:265, 55:345].all()


def test_a_drawn_box_is_cut_to_the_image_and_given_a_depth():
    picture = Grid((1, 30, 48), affine(AXIAL, 0))
    assert fitted_box([40, 5, 0, 60, 9, 0], picture) == [40, 5, -0.5, 47.5, 9, 0.5]
    assert fitted_box([0, -30, 30, 10, -24, 30], SMALL) == [0, -30, 27, 10, -24, 33]
    for box, words in (([5, 5, 0, 5, 9, 8], "no width"), ([50, 5, 0, 60, 9, 0], "outside")):
        with pytest.raises(InputError, match=words):
            fitted_box(box, picture)


@pytest.mark.parametrize(
    ("categories", "keys"),
    [("3,4a,4b,4c,5", "3ABC5"), ("Grade 2,Grade 3", "23"), ("cyst,HCC", "12"), ("10,20", "AB")],
)
def test_a_digit_key_never_stands_for_another_number(categories, keys):
    assert Scale(categories.split(","), True).keys == list(keys)


def test_a_box_without_a_category_is_kept_and_its_case_comes_back(annotation):
    session = Session(annotation.pack, "r1")
    with pytest.raises(InputError, match="no box yet"):
        session.choose("3")
    session.step(2)
    session.draw(NODULE_MM)
    session.tick(["round"])
    again = Session(Pack.open(annotation.folder), "R1")
    assert (again.code, again.answer.box, again.answer.findings) == (session.code, NODULE_MM, ["round"])
    assert progress_of(annotation.pack)[0].read == 0 and Session(annotation.pack, "R2").answer.box is None


def test_readers_who_worked_apart_merge_and_a_rival_answer_is_named(annotation, tmp_path):
    copies = [Pack.open(shutil.copytree(annotation.pack.folder, tmp_path / name)) for name in ("one", "two")]
    everything = dict.fromkeys(annotation.items, ("3", NODULE_MM))
    annotate(copies[0], "R1", everything).lock()
    session = annotate(copies[1], "R2", everything)
    assert merge_answers(annotation.folder, [copy.folder for copy in copies]).answers == 10
    assert [(each.read, each.finished) for each in progress_of(annotation.pack)[:2]] == [(5, True), (5, False)]

    session.step(-1)
    corrected = session.code
    session.choose("5")
    annotate(copies[1], "R1", {"2": ("4a", NODULE_MM)})
    merged = merge_answers(annotation.folder, [copy.folder for copy in copies])
    assert merged.answers == 1 and [each.case for each in merged.conflicts] == annotation.items["2"].cases
    verdicts = Consensus(annotation).verdicts
    assert (verdicts[corrected].votes["R2"].category, verdicts["2"].votes["R1"].category) == ("5", "3")


def test_answers_of_another_round_are_never_mixed_in(annotated, tmp_path):
    other = plan_annotation(tmp_path / "study", tmp_path / "other", readers=READERS, seed=1)
    with pytest.raises(InputError, match="another round"):
        merge_answers(other.folder, [annotated.pack.folder])
    shutil.copytree(annotated.pack.folder / "answers", other.pack.folder / "answers")
    with pytest.raises(InputError, match="another pack"):
        reading_report(other.folder)


@pytest.mark.parametrize(
    ("folder", "options", "words"),
    [
        ("round", {}, "already holds a round"),
        ("source", {}, "not empty"),
        ("new", {"majority": 2}, "no majority"),
        ("new", {"readers": ["A", "a "]}, "repeated name"),
        ("new", {"categories": ["4a", "4A"]}, "repeated one"),
    ],
)
def test_a_set_up_that_would_lose_work_or_make_no_sense_is_refused(annotation, tmp_path, folder, options, words):
    with pytest.raises(InputError, match=words):
        plan_annotation(tmp_path / "study", tmp_path / folder, **{"readers": READERS} | options)
