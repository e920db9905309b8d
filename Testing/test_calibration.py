"""On synthetic logits and descriptions, whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from benchmarks import coverage
from TumorTransformerLib.evaluation.scores import Scores
from TumorTransformerLib.learning.answers import BOX, Opinion, conclude, objection
from TumorTransformerLib.models.novelty import Novelty

from .planned import answered, case, plan_of


def overconfident(count, frequencies=(0.8, 0.2), **more):
    labels, logits, patients = coverage.cohort(np.random.default_rng(1), count, frequencies, 1.2)
    cases = [case(f"c{n:04}", "abc"[label], f"p{patients[n]}", **more) for n, label in enumerate(labels)]
    return cases, 2 * logits


def test_balanced_and_overconfident_logits_become_the_cohorts_probabilities():
    cases, logits = overconfident(400)
    plan = plan_of(cases, 5)
    scores = Scores(plan, *answered(plan, logits))
    assert scores.probabilities["uncalibrated"][:, 1].mean() > 0.28
    assert scores.probabilities["model"][:, 1].mean() == pytest.approx(plan.labels.mean(), abs=0.005)
    assert scores.calibration["calibration_slope"].value == pytest.approx(1, abs=0.1)
    assert all(0.89 < figures["set_coverage"].value < 0.96 for figures in scores.per_class.values())
    assert 0.5 < scores.calibration["decided"].value < 1


@pytest.mark.parametrize("folds", [1, 3])
def test_no_scored_case_calibrates_its_own_answer(folds):
    cases, logits = overconfident(120)
    sides = [int(each.patient[1:]) % 3 for each in cases]
    column = {"split": ("test", "val", "train")} if folds == 1 else {"fold": "012"}
    cases = [replace(c, **{k: v[side] for k, v in column.items()}) for c, side in zip(cases, sides, strict=True)]

    def answers(flipped):
        changed = [
            replace(c, label="ab"[c.label == "a"]) if s == flipped else c for c, s in zip(cases, sides, strict=True)
        ]
        found = answered(plan_of(changed, folds), logits)[1]
        return [(answer.model.tolist(), answer.possible) for index, answer in found.items() if sides[index] == 0]

    assert answers(flipped=0) == answers(None) != answers(flipped=1)


def test_prediction_sets_reach_their_coverage_in_every_class():
    assert (coverage.set_coverage(60, 120, (0.6, 0.3, 0.1), 1.2) >= 0.9).all()


def test_views_of_one_nodule_get_one_answer_and_count_once():
    random = np.random.default_rng(0)
    scale = ["5", "4A", "3", "4c"]
    cases = [
        case(f"n{n:02}v{view}", scale[n % 4], lesion=f"N{n}", malignant=n % 4 in (0, 3), box=[0, 0, 10, 10])
        for n in range(40)
        for view in range(2)
    ]
    plan, logits, risks = plan_of(cases, model="birads"), random.normal(size=(80, 4)), random.random(80)
    assert plan.classes == ["3", "4A", "4c", "5"] and (plan.folds.of_case[::2] == plan.folds.of_case[1::2]).all()

    def extras(index):
        return dict(zip(BOX, (0, 0, 10, 5 + 5 * (index % 2)), strict=True)) | {"malignancy": risks[index]}

    scores = Scores(plan, *answered(plan, logits, extras))
    first, second = scores.by_case[0], scores.by_case[1]
    assert (first.model == second.model).all() and (first.extras["y_max"], second.extras["y_max"]) == (5, 10)
    assert first.uncalibrated.argmax() == logits[:2].sum(axis=0).argmax() and len(scores.labels) == 40
    assert scores.extras["box_iou"].value == pytest.approx(0.75)
    truth, given = [each.malignant for each in cases[::2]], [a.extras["malignancy"] for a in scores.answers]
    assert scores.extras["malignancy_auc"].value == pytest.approx(metrics.roc_auc_score(truth, given))
    steps = np.array([0, 1, 3, 4])  # nobody is 4b, which still lies between
    pair = steps[scores.labels], steps[scores.probabilities["model"].argmax(axis=1)]
    kappa = metrics.cohen_kappa_score(*pair, labels=range(5), weights="quadratic")
    assert scores.estimates["model"]["quadratic_kappa"].value == pytest.approx(kappa)


def test_prompts_are_set_against_the_head_without_them():
    cases, logits = overconfident(60)
    plan = plan_of(cases)
    scores = Scores(plan, *answered(plan, logits, lambda index: {"unprompted_a": 0.5, "unprompted_b": 0.5}))
    gain = scores.extras["prompts_minus_none_auc"]
    assert gain.sign == 1 and gain.value == pytest.approx(metrics.roc_auc_score(plan.labels, logits @ [-1, 1]) - 0.5)


def test_leaking_cases_are_left_out_of_the_second_figure():
    training = [case(f"a{n}", "ab"[n % 2], split="train") for n in range(8)]
    test = [case(f"t{n}", "ab"[n % 2], image=f"a{n}" if n < 4 else None, split="test") for n in range(8)]
    plan = plan_of(training + test, 1)
    memorised = np.eye(2)[np.where(np.arange(16) < 12, plan.labels, 1 - plan.labels)]
    scores = Scores(plan, *answered(plan, memorised))
    cases, rest = scores.without["leaks"]
    assert (scores.estimates["model"]["accuracy"].value, cases, rest["accuracy"].value) == (0.5, 4, 0)


def test_an_unusual_case_is_named_for_what_is_wrong_and_rules_no_class_out():
    random, names = np.random.default_rng(0), ["T1", "T2", "ADC"]
    usual = random.normal(size=(3, 13)) * (np.arange(13) < 12) + 0.3 * random.normal(size=(260, 3, 13))
    usual[::5, 2] = np.nan
    novelty, new = Novelty.from_json(Novelty.fit(usual[:60]).to_json()), usual[61]
    assert sum(bool(novelty.objection(each, names)) for each in usual[60:]) <= 4
    assert novelty.objection(new[[1, 0, 2]], names) == "T1 and T2 look swapped."
    assert "check the organ" in novelty.objection(new + random.normal(size=new.shape), names)
    assert "check the alignment" in novelty.objection(np.where(np.arange(13) == 12, -1.2, new), names)
    assert Novelty.fit(usual[:10]) is None

    cases, logits = overconfident(100)
    model, sure = answered(plan_of(cases), logits)[0], Opinion([0], np.tile([9.0, -9.0], (1, 3, 1)), {})
    failed = replace(cases[0].findings, alignments=[{"sequence": "T2", "status": "doubtful"}])
    reason = objection(model, [replace(cases[0], findings=failed)], ["T1", "T2"])
    assert reason == "T2 could not be aligned."
    assert [conclude(model, [sure], unlike)[0].possible for unlike in ("", reason)] == [[0], [0, 1]]
