"""A reader study's report, worked out again from the scripts with other libraries and the textbook's formulas."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, confusion_matrix
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from .helpers import rows_of
from .scripted_readers import CATEGORIES, READERS, near_label, scripted_answer


def pairwise_auc(truth, scores):
    return (np.sign(scores[truth][:, None] - scores[~truth]).mean() + 1) / 2


def obuchowski_rockette(answers, truth, patients):
    """The ANOVA of Hillis (2007) for the change in AUC: value, low, high and p. `answers` is (2, readers, lesions)."""
    readers = answers.shape[1]

    def areas(kept):
        return np.array([[pairwise_auc(truth[kept], own[kept]) for own in condition] for condition in answers])

    theta = areas(slice(None))
    left_out = np.array([areas(patients != patient) for patient in np.unique(patients)])
    centred = left_out - left_out.mean(axis=0)
    covariance = np.einsum("pij,pkl->ijkl", centred, centred) * (len(centred) - 1) / len(centred)
    others = [(j, k) for j in range(readers) for k in range(readers) if j != k]
    cov2 = np.mean([covariance[i, j, i, k] for i in (0, 1) for j, k in others])
    cov3 = np.mean([covariance[i, j, 1 - i, k] for i in (0, 1) for j, k in others])
    interaction = theta - theta.mean(axis=0) - theta.mean(axis=1, keepdims=True) + theta.mean()
    ms_tr = (interaction**2).sum() / (readers - 1)
    ms_t = readers * ((theta.mean(axis=1) - theta.mean()) ** 2).sum()
    denominator = ms_tr + readers * max(cov2 - cov3, 0)
    freedom = denominator**2 / (ms_tr**2 / (readers - 1))
    change, margin = np.diff(theta.mean(axis=1))[0], stats.t.ppf(0.975, freedom) * np.sqrt(2 * denominator / readers)
    return [change, change - margin, change + margin, stats.f.sf(ms_t / denominator, 1, freedom)]


def check_report(folder, cases):
    """`cases` are the cohort's rows, all of which the five scripted readers read both ways."""

    def numbers(name, *columns, **where):
        (row,) = [row for row in rows_of(folder / f"{name}.csv") if where.items() <= row.items()]
        return pytest.approx([float(row[column]) for column in columns], abs=1e-9)

    def as_numbers(texts):
        return np.vectorize(CATEGORIES.index)(texts)

    ids = [case["case"] for case in cases]
    labels, suggested = as_numbers([c["label"] for c in cases]), as_numbers([near_label(c, "model") for c in ids])
    malignant = np.array([case["pathology"] == "malignant" for case in cases])
    first = as_numbers([[scripted_answer(r, case) for case in ids] for r in READERS])
    second = as_numbers([[scripted_answer(r, case, near_label(case, "model")) for case in ids] for r in READERS])

    expected = obuchowski_rockette(np.array([first, second]), malignant, np.array([c["patient"] for c in cases]))
    assert expected == numbers("endpoint", "Change", "Change low", "Change high", "p", Reader="Mean of readers")
    assert [(second == labels).mean(), (suggested == labels).mean()] == numbers(
        "measures", "Aided", "Model alone", Measure="Category accuracy"
    )
    assert [(first[:, malignant] > 0).mean()] == numbers("measures", "Unaided", Measure="Sensitivity")
    assert [(second[:, ~malignant] == 0).mean()] == numbers("measures", "Aided", Measure="Specificity")

    for name, answers in (("unaided", first), ("aided", second)):
        assert [fleiss_kappa(aggregate_raters(answers.T)[0])] == numbers("fleiss", "Kappa", Reading=name.capitalize())
        for a, b in combinations(range(5), 2):
            kappas = [cohen_kappa_score(*answers[[a, b]], labels=range(5), weights=w) for w in ("linear", "quadratic")]
            pair = f"{READERS[a]} and {READERS[b]}"
            assert kappas == numbers("pairs", f"Linear {name}", f"Quadratic {name}", Readers=pair)

    for number, reader in enumerate(READERS):
        areas = [pairwise_auc(malignant, answers[number]) for answers in (first, second)]
        assert areas == numbers("endpoint", "Unaided", "Aided", Reader=reader)
        for category, name in enumerate(CATEGORIES):
            has = labels == category
            for title, among in (("Sensitivity", has), ("Specificity", ~has), ("Accuracy", has | ~has)):
                right = [((answers[number] == category) == has)[among] for answers in (first, second)]
                p = mcnemar(confusion_matrix(*right, labels=[False, True]), exact=True).pvalue
                columns = (f"{title} {ending}" for ending in ("unaided", "aided", "p"))
                assert [*np.mean(right, axis=1), p] == numbers("categories", *columns, Reader=reader, Category=name)

    assert [(second > first).sum(), (second < first).sum()] == numbers("changes", "Up", "Down", Reader="All readers")
    for call, moved in (("To positive", (first == 0) & (second > 0)), ("To negative", (first > 0) & (second == 0))):
        counts = [(moved & malignant).sum(), (moved & ~malignant).sum()]
        assert counts == numbers("crossings", "Malignant", "Benign", Reader="All readers", Call=call)
    tempted = (suggested != labels) & (first != suggested)
    counts = [tempted.sum(), (tempted & (second == suggested)).sum()]
    assert counts == numbers("following", "Reads", "Followed", Suggestion="Wrong category")
