import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from benchmarks.coverage import interval_coverage
from TumorTransformerLib import InputError
from TumorTransformerLib.evaluation.curves import net_benefit
from TumorTransformerLib.evaluation.metrics import Evaluation, calibration_line, weighted_metrics
from TumorTransformerLib.models.measurements import MeasurementModel
from TumorTransformerLib.study.folds import TEST, TRAIN, make_folds, patient_groups, stratified_folds

from .planned import case, cohort


def folds_of(cases, count=3):
    return make_folds(cases, patient_groups(cases), count, seed=0)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 3)), min_size=1), st.integers(2, 6), st.integers(0, 99))
def test_no_patient_is_split_and_no_fold_left_empty(rows, count, seed):
    patients, labels = np.transpose(rows)
    folds = stratified_folds(labels, patients, count, seed)
    assert all(len(set(folds[patients == patient])) == 1 for patient in patients)
    assert len(set(folds)) == min(count, len(set(patients)))


@given(st.lists(st.integers(0, 4), min_size=5, max_size=80), st.integers(2, 6), st.integers(0, 99))
def test_each_class_is_spread_evenly(labels, count, seed):
    folds = stratified_folds(labels, np.arange(len(labels)), count, seed)
    for label in set(labels):
        assert np.ptp(np.bincount(folds[np.array(labels) == label], minlength=count)) <= 1


def test_patients_spelt_differently_and_shared_images_stay_together():
    extra = [case("x", "a", "P01"), case("y", "b", "p1"), case("twin", "a", image="c000")]
    folds = folds_of([*cohort(), *extra])
    assert folds.patients[12] == folds.patients[13] and folds.patients[0] == folds.patients[14]
    assert len(set(folds.patients)) == 13
    assert [(problem.case, problem.problem) for problem in folds.problems] == [
        ("c000", "It shares an image with twin."),
        ("twin", "It shares an image with c000."),
    ]


@pytest.mark.parametrize("tie", [{"patient": "p"}, {"image": "same"}])
def test_a_supplied_split_or_fold_that_leaks_is_kept_and_named(tie):
    split = folds_of([*cohort(), case("x", "a", split="train", **tie), case("y", "a", split="test", **tie)])
    assert split.scored.tolist() == np.flatnonzero(split.leaking).tolist() == [13]
    assert "(test) shares a patient or an image with x" in split.problems[1].problem
    numbered = [case(f"c{number}", "ab"[number % 2], fold=str(number % 3)) for number in range(12)]
    folds = folds_of([*numbered, case("x", "a", fold="0", **tie), case("y", "a", fold="1", **tie)], count=5)
    assert folds.of_case.tolist() == [0, 1, 2] * 4 + [0, 1] and np.flatnonzero(folds.leaking).tolist() == [12, 13]


def test_one_fold_trains_on_the_train_split_alone():
    val, test = case("v", "a", split="val"), case("t", "a", split="test")
    folds = folds_of([*cohort(), val, test], count=1)
    assert folds.of_case.tolist() == [TRAIN] * 12 + [0, TEST] and folds.training(0).tolist() == list(range(12))
    assert folds.scored.tolist() == [13] and folds_of([*cohort(), val], count=1).scored.tolist() == [12]
    with pytest.raises(InputError, match="no case to score"):
        folds_of(cohort(), count=1)


def test_a_test_split_is_scored_and_never_trained_on():
    folds = folds_of([*cohort(), case("x", "a", split="test"), case("y", "b", split="test")])
    assert folds.scored.tolist() == [12, 13] and set(folds.of_case[12:]) == {TEST}
    assert all(folds.training(fold).max() < 12 for fold in range(3))


def test_a_class_of_one_patient_is_named():
    with pytest.raises(InputError, match=r"class 'typo' \(x\)"):
        folds_of([*cohort(), case("x", "typo")])


@given(st.integers(2, 5), st.integers(0, 999))
def test_metrics_equal_scikit_learns(classes, seed):
    random = np.random.default_rng(seed)
    labels = np.concatenate([np.arange(classes), random.integers(classes, size=30)])
    probabilities = random.integers(1, 5, (len(labels), classes)).astype(float)  # with ties
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    weights, called = random.integers(1, 4, len(labels)).astype(float), probabilities.argmax(axis=1)
    expected = {
        "auc": metrics.roc_auc_score(np.eye(classes)[labels], probabilities, sample_weight=weights),
        "f1": metrics.f1_score(labels, called, average="macro", sample_weight=weights),
        "kappa": metrics.cohen_kappa_score(labels, called, sample_weight=weights),
        "accuracy": metrics.accuracy_score(labels, called, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, called, sample_weight=weights),
        "log_loss": metrics.log_loss(labels, probabilities, sample_weight=weights),
        "average_precision": metrics.average_precision_score(
            np.eye(classes)[labels], probabilities, sample_weight=weights
        ),
    }
    squared = [
        metrics.brier_score_loss(labels == c, probabilities[:, c], sample_weight=weights) for c in range(classes)
    ]
    expected["brier"] = squared[1] if classes == 2 else sum(squared)
    if classes > 2:
        expected["quadratic_kappa"] = metrics.cohen_kappa_score(
            labels, called, weights="quadratic", sample_weight=weights
        )
    found = weighted_metrics(labels, probabilities, weights[None], list(range(classes)))
    for ours, score, of_class in (
        ("sensitivity", metrics.recall_score, True),
        ("specificity", metrics.recall_score, False),
        ("ppv", metrics.precision_score, True),
        ("npv", metrics.precision_score, False),
    ):
        theirs = score(labels == 0, called == 0, pos_label=of_class, sample_weight=weights, zero_division=np.nan)
        assert found[f"class_{ours}"][0, 0] == pytest.approx(theirs, nan_ok=True)
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)


def test_intervals_count_patients_and_not_lesions():
    labels = np.arange(100) % 2
    called = np.where(np.arange(100) < 70, labels, 1 - labels)
    once = Evaluation(labels, {"m": np.eye(2)[called]}, np.arange(100)).estimates("m")["accuracy"]
    repeat = np.repeat(np.arange(100), 4)
    assert Evaluation(labels[repeat], {"m": np.eye(2)[called[repeat]]}, repeat).estimates("m")["accuracy"] == once
    assert (once.low, once.high) == pytest.approx(proportion_confint(70, 100, method="wilson"), abs=0.005)


def test_a_perfect_result_still_has_an_interval():
    labels = np.arange(20) % 2
    evaluation = Evaluation(labels, {"m": np.eye(2)[labels]}, np.arange(20))
    sensitivity = evaluation.per_class("m")[0]["sensitivity"]
    assert (sensitivity.low, sensitivity.high) == pytest.approx(proportion_confint(10, 10, method="wilson"), abs=1e-4)
    assert all(evaluation.estimates("m")[metric].low < 0.9 for metric in ("auc", "f1", "kappa", "accuracy"))


def test_intervals_cover_the_truth_with_several_lesions_a_patient():
    covered = interval_coverage(400, 60, (0.6, 0.4), 1.0, resamples=300)
    assert all(0.92 <= covered[metric] <= 0.98 for metric in ("auc", "f1", "kappa", "accuracy", "auc difference"))


def test_the_calibration_line_equals_statsmodels():
    random = np.random.default_rng(0)
    odds, patients = 2 * random.normal(size=150), np.arange(150) // 3
    positive = random.random(150) < expit(0.5 * odds - 0.4)
    ours = calibration_line(positive, expit(odds), patients)
    for name, design, offset in (("slope", sm.add_constant(odds), None), ("intercept", np.ones((150, 1)), odds)):
        model = sm.GLM(positive, design, sm.families.Binomial(), offset=offset)
        fit, estimate = (
            model.fit(cov_type="cluster", cov_kwds={"groups": patients}, use_t=True),
            ours[f"calibration_{name}"],
        )
        assert estimate.value == pytest.approx(fit.params[-1])
        assert (estimate.low, estimate.high) == pytest.approx(fit.conf_int()[-1], abs=0.002)


def test_net_benefit_weighs_false_positives_by_the_thresholds_odds():
    positive, risks = np.array([True, True, False, False]), np.array([0.9, 0.1, 0.3, 0.1])
    assert net_benefit(positive, risks, np.array([0.2, 0.5])) == pytest.approx([1 / 4 - 1 / 16, 1 / 4])


def test_auc_of_one_class_is_undefined_and_not_a_number_made_up():
    estimates = Evaluation(np.zeros(4, int), {"m": np.full((4, 2), [0.7, 0.3])}, np.arange(4)).estimates("m")
    assert estimates["auc"].value is None and estimates["accuracy"].value == 1


def test_measurements_are_trusted_only_when_they_predict():
    labels, noise = np.arange(200) % 2, np.random.default_rng(0).normal(size=(200, 12))
    noise[::7, 3] = noise[:, 5] = np.nan
    useful = noise + 2 * labels[:, None] * (np.arange(12) == 0)
    model = MeasurementModel.fit(useful, labels, np.arange(200), seed=0)
    assert model.trust > 0.9 and (model.logits(useful).argmax(axis=1) == labels).mean() > 0.8
    assert MeasurementModel.fit(noise, labels, np.arange(200), seed=0).trust < 0.5
