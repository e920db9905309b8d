"""What format 1 stored must open whole in every later release. Never regenerate Testing/stored/.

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

from .helpers import rows_of, write_case


def test_a_study_and_a_model_of_format_1_give_the_predictions_that_they_gave(tmp_path):
    stored = shutil.copytree(Path(__file__).parent / "stored/format-1", tmp_path / "stored")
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
