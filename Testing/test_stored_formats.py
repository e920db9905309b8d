"""What earlier formats stored must open whole in every later release. Never regenerate Testing/stored/.

The study and the model there are synthetic. Their scans and the frozen encoder's weights, which
are large, are made again here.
"""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import save_file

import TumorTransformerLib as library
from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume
from TumorTransformerLib.imaging.reading import write_picture
from TumorTransformerLib.learning.saved import SavedModel
from TumorTransformerLib.models.birads.two_looks import FrozenEncoder
from TumorTransformerLib.models.slice_encoder import SliceEncoder
from TumorTransformerLib.study.history import read_history

from .helpers import rows_of, save, write_case, write_rows
from .test_birads import picture
from .test_pg3d import organ

STORED = Path(__file__).parent / "stored"
# The stored models' encoder is too large to commit, and is made again. An eigenvector's sign is arbitrary, so this
# records that of the largest entry in each row of its projection.
PROJECTION_SIGNS = "++---+-+--+++-++++--+-++-+-+++++"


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
    for row, sign in zip(encoder["projection.weight"], PROJECTION_SIGNS, strict=True):
        row *= row[row.abs().argmax()].sign() * int(f"{sign}1")
    save_file(encoder, stored / "model/encoder.safetensors")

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


def new_case(model, folder):
    """A study of one synthetic case that suits this model."""
    if model == "birads":
        write_picture(path := folder / "new.png", picture(500, 2)[0])
    else:
        path = save(folder / "new.nii.gz", Volume(100 * organ(500, True, side=12)[0], Grid.centred(0, AXIAL, 5.0, 12)))
    return library.import_study(write_rows(folder / "t.csv", [{"case": "new", "image": path}]), folder / "study").folder


@pytest.mark.parametrize("model", ["pg3d", "birads"])
def test_the_other_methods_stored_models_give_the_predictions_that_they_gave(tmp_path, model):
    stored = shutil.copytree(STORED / f"{model}-2", tmp_path / "stored")
    if model == "birads":
        encoder = FrozenEncoder.pretrained(SavedModel.open(stored).recipe.network)
        save_file(encoder.state_dict(), stored / "model/encoder.safetensors")
    (case,) = library.predict(stored, new_case(model, tmp_path), tmp_path / "out", device="cpu", precision="fp32").cases
    (expected,) = rows_of(stored / "predictions.csv")
    for column, value in ({f"p_{name}": p for name, p in case.probabilities.items()} | case.extras).items():
        assert value == pytest.approx(float(expected[column]), abs=1.0 if column[0] in "xy" else 0.01), column
