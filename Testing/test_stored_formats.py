"""What earlier formats stored must open whole in every later release. Never regenerate Testing/stored/.

The study and the model there are synthetic. Their scans and the frozen encoder's weights, which
are large, are made again here.
"""

import json
import shutil
from pathlib import Path

import pytest

import TumorTransformerLib as library
from TumorTransformerLib.learning.saved import SavedModel
from TumorTransformerLib.learning.weights import write_tensors
from TumorTransformerLib.models.slice_encoder import SliceEncoder
from TumorTransformerLib.study.history import read_history

from .helpers import rows_of, write_case, write_rows

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("number", [1, 2])
def test_a_stored_study_and_model_give_the_predictions_that_they_gave(tmp_path, number):
    stored = shutil.copytree(STORED / "format-1", tmp_path / "stored")
    if number == 2:
        shutil.copytree(STORED / "format-2", stored, dirs_exist_ok=True)
    for name, seed, contrast in (("trained", 0, 1.5), ("new", 20, 2.0), ("corrected", 21, 2.4)):
        write_case(stored / "study/scans" / name, seed, ("T1", "T2"), lesion=contrast)
    encoder = SliceEncoder.pretrained(SavedModel.open(stored / "model").recipe.network).state_dict()
    assert {name: list(value.shape) for name, value in encoder.items()} == json.loads(
        (stored / "encoder.json").read_text()
    )
    write_tensors(stored / "model/encoder.safetensors", encoder)

    cases = library.predict(stored / "model", stored / "study", tmp_path / "out", device="cpu", precision="fp32").cases
    expected = rows_of(stored / "predictions.csv")
    assert [(case.case, case.scored_by) for case in cases] == [(row["case"], row["scored_by"]) for row in expected]
    assert [case.probabilities["dim"] for case in cases] == pytest.approx(
        [float(r["p_dim"]) for r in expected], abs=0.005
    )
    assert [row["status"] for row in rows_of(stored / "study/registration.csv")].count("corrected") == 1
    if number == 2:
        answers = [(" | ".join(case.prediction_set), case.unlike_training) for case in cases]
        assert answers == [(row["prediction_set"], row["unlike_training"]) for row in expected]
        assert len(library.Prepared.open(stored / "prepared").cases) == 3
        assert read_history(stored / "study")[0].job == "predict"
    else:
        test = library.evaluate(stored / "model", _labelled(stored / "study"), tmp_path / "test", device="cpu")
        assert "were not calibrated" in test.report.read_text("utf-8")


def _labelled(study):
    write_rows(study / "cohort.csv", [row | {"label": "dim"} for row in rows_of(study / "cohort.csv")])
    return study
