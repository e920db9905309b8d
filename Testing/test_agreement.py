import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

from TumorTransformerLib import InputError
from TumorTransformerLib.reading.kappa import band
from TumorTransformerLib.reading.ratings import agreement, agreement_of
from TumorTransformerLib.reading.rules import FINDINGS, birads_category
from TumorTransformerLib.reading.scales import Scale
from TumorTransformerLib.study.ordered_categories import BIRADS, natural_scale

from .helpers import python, shared


def of_text(tmp_path, text, **options):
    (tmp_path / "ratings.csv").write_text(text.replace(" / ", "\n"))
    return agreement(tmp_path / "ratings.csv", **options)


def test_the_command_gives_the_published_kappas_without_torch():
    script = "import sys; sys.modules['torch'] = None; from TumorTransformerLib.cli.main import main; main()"
    found = json.loads(python("-c", script, "agreement", shared("ratings/holmquist_carcinoma.csv"), "--json").stdout)
    first = found["pairs"][0]
    assert first["readers"] == ["A", "B"] and len(found["pairs"]) == 21
    assert [found["fleiss_kappa"], first["kappa"], first["linear"], first["quadratic"]] == pytest.approx(
        [0.3543351, 0.4984183, 0.6491931, 0.7785640], abs=5e-8
    )


def test_diagnoses_have_fleiss_own_kappa_and_no_weighted_one():
    found = agreement(shared("ratings/fleiss1971_diagnoses.csv"))
    assert found.fleiss_kappa.value == pytest.approx(0.4302445, abs=5e-8)
    assert found.to_json()["pairs"][0]["quadratic"] is None


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(2, 6))
def test_kappas_are_those_of_other_libraries(seed, readers, categories):
    random = np.random.default_rng(seed)
    ratings = np.clip(random.integers(categories, size=30) + random.integers(-1, 2, (readers, 30)), 0, categories - 1)
    scale, names = Scale([*map(str, range(categories))], True), [*"ABCD"[:readers]]
    assert agreement_of(names, ratings, np.arange(30), scale).fleiss_kappa.value == pytest.approx(
        fleiss_kappa(aggregate_raters(ratings.T)[0])
    )
    ratings[random.random(ratings.shape) < 0.1] = -1
    pair = agreement_of(names, ratings, np.arange(30), scale).pairs[-1]
    both = ratings[-2:, (ratings[-2:] >= 0).all(axis=0)]
    expected = [cohen_kappa_score(*both, labels=range(categories), weights=w) for w in (None, "linear", "quadratic")]
    assert [pair.kappa.value, pair.linear.value, pair.quadratic.value] == pytest.approx(expected, abs=1e-12)
    assert pair.cases == both.shape[1]


@pytest.mark.parametrize(
    ("categories", "scale"),
    [
        (["5", "BI-RADS 4A", "3", "4 c"], [*BIRADS]),
        (["10", "9", "8,0"], ["8", "9", "10"]),
        (["1", "2", "4", "5"], ["1", "2", "3", "4", "5"]),
        (["50", "10", "20"], ["10", "20", "50"]),
        (["3", "4", "4a"], None),
        (["low", "high"], None),
    ],
)
def test_numbers_and_birads_categories_order_themselves(categories, scale):
    assert natural_scale(categories) == scale


def test_spellings_gaps_and_a_given_order(tmp_path):
    plain = of_text(tmp_path, "id,A,B / 1,1,1 / 2,2,3 / 3,3,3 / 4,1,2 / 5,,3")
    typed = of_text(tmp_path, "id;A;B / a;3;3.0 / b;4A;4b / c;4b;BIRADS 4B / d;3;4a / e;n/a;4b / f;-;")
    words = of_text(tmp_path, "id,A,B / 1,low,Low / 2,mid,top / 3,top,top / 4,low,mid", order=["low", "mid", "top"])
    assert plain.pairs == typed.pairs == words.pairs and plain.pairs[0].cases == 4


def test_readers_who_never_vary_have_no_kappa(tmp_path):
    assert json.dumps(of_text(tmp_path, "id,A,B / 1,2,2 / 2,2,2").to_json()["fleiss_kappa"]) == "null"


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("id,A,B / 1,1,2 / 2,3?,3 / 3,1,1", {}, r"Line 3 .* '3\?' under A"),
        ("id,A,B / 1,4a,4 / 2,3,3", {}, "Line 2 .* '4' under B"),
        ("id,A,B / 1,low,top", {"order": ["low", "high"]}, "'top' under B"),
        ("case,reader,rating / 1,A,2 / 1,B,3", {}, "Lines 2 and 3"),
        ("id,A,B,age / 1,1,2,54 / 2,2,2,61", {}, "column age"),
        ("1,2,3 / 2,3,3", {}, "starts with a case"),
        ("id,A / 1,2", {}, "it takes 2"),
        ("id,A,B / 1,2, / 2,,3", {}, "two ratings"),
    ],
)
def test_a_table_that_could_be_misread_is_refused_with_the_cause(tmp_path, text, options, words):
    with pytest.raises(InputError, match=words):
        of_text(tmp_path, text, **options)


def test_a_band_is_that_of_the_kappa_as_shown():
    assert [band(kappa) for kappa in (-0.1, 0.204, 0.206, 0.6, 0.81)] == [
        "poor", "poor", "fair", "moderate", "almost perfect",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("findings", "category"),
    [
        ("", "3"),
        ("round", "4a"),
        ("round blurred", "4b"),
        ("spiculated", "4b"),
        ("irregular blurred", "4b"),
        ("round blurred ducts", "4c"),
        ("not_parallel attenuation", "4c"),
        ("irregular not_parallel attenuation", "4c"),
        ("angular blurred skin oedema", "5"),
    ],
)
def test_the_rule_set_takes_the_highest_category_that_applies(findings, category):
    assert birads_category(findings.split()) == category


@given(st.sets(st.sampled_from([*FINDINGS])), st.sampled_from([*FINDINGS]))
def test_another_finding_never_lowers_the_category(findings, another):
    assert birads_category({*findings, another}) >= birads_category(findings)
