import json
import shutil

import pytest
import SimpleITK as sitk
import torch

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.imaging.reading import read_volume

from .helpers import problem_of, restored, rows_of, save, write_case, write_rows


def predict(model, table, tmp_path, name="out"):
    study = library.import_study(table, tmp_path / f"{name}-study").folder
    return library.predict(model, study, tmp_path / name, device="cpu")


def files(folder, *names):
    return {name: folder / f"{name.upper() if name != 'mask' else name}.nii.gz" for name in names}


def test_a_training_patient_is_scored_by_the_fold_that_held_it_out(small_run, small_source, tmp_path):
    model = shutil.copytree(small_run.model, tmp_path / "moved model")
    resaved = {
        name: save(tmp_path / f"{name}.nrrd", restored(read_volume(path), (1, 2, 0), (True, False, False)))
        for name, path in files(small_source / "003", "T1", "T2", "mask").items()
    }
    new = [files(write_case(tmp_path / str(seed), seed, ("T1", "T2")), "T1", "T2", "mask") for seed in (50, 51)]
    rows = [
        {"case": "renamed", "patient": "p", **resaved},
        {"case": "later visit", "patient": "p", **new[0]},
        {"case": "stranger", "patient": "q", **new[1]},
    ]
    renamed, later, stranger = predict(model, write_rows(tmp_path / "t.csv", rows), tmp_path).cases
    held_out = rows_of(small_run.folder / "predictions.csv")[3]
    assert renamed.probabilities["dim"] == pytest.approx(float(held_out["p_dim"]), abs=1e-6)
    assert renamed.scored_by == later.scored_by == f"fold {held_out['fold']}"
    assert stranger.scored_by == "all folds"


def test_column_order_and_spelling_do_not_change_the_answer(small_run, tmp_path):
    folder = write_case(tmp_path / "new", 60, ("T1", "T2"))
    first = write_rows(tmp_path / "1.csv", [{"case": "a", "label": "bright", **files(folder, "T1", "T2", "mask")}])
    second = write_rows(tmp_path / "2.csv", [{**files(folder, "mask", "t2", "t1"), "label": "dim", "case": "a"}])
    assert predict(small_run.model, first, tmp_path, "1").cases == predict(small_run.model, second, tmp_path, "2").cases


def test_a_missing_sequence_is_said_and_a_misnamed_one_refused(small_run, tmp_path):
    folder = write_case(tmp_path / "new", 60, ("T1", "T2"))
    table = write_rows(tmp_path / "t.csv", [{"case": "a", **files(folder, "T1", "mask")}])
    assert predict(small_run.model, table, tmp_path).cases[0].warnings == "Scored without T2."
    library.predict(small_run.model, tmp_path / "out-study", tmp_path / "out", maps=True)
    assert json.loads((tmp_path / "out/maps/a.json").read_text())["sequences"] == {"T1": 1, "T2": 0}
    write_rows(table, [{"case": "a", **files(folder, "T1", "mask"), "T2w": folder / "T2.nii.gz"}])
    with pytest.raises(InputError, match="needs T2, and does not know the study's T2w"):
        predict(small_run.model, table, tmp_path, "other")


def test_a_failure_neither_shows_nor_loses_the_earlier_result(small_run, small_source, tmp_path):
    source, out = shutil.copytree(small_source / "001", tmp_path / "in/a"), tmp_path / "out"
    write_case(tmp_path / "in/b", 70, ("T1", "T2"))
    study = library.import_study(tmp_path / "in", tmp_path / "study").folder
    library.predict(small_run.model, study, out, maps=True)
    earlier = (out / "predictions.csv").read_bytes()
    for _ in range(2):
        with pytest.raises(InputError, match="no finished model"):
            library.predict(tmp_path / "typo", study, out)
    assert not (out / "predictions.csv").exists() and not (out / "maps").exists()
    assert (out / "previous/predictions.csv").read_bytes() == earlier

    (source / "T1.nii.gz").write_text("spoilt")
    assert "cannot be read" in problem_of(library.predict(small_run.model, study, out, maps=True), "a")
    assert [row["case"] for row in rows_of(out / "predictions.csv")] == ["b"]
    assert {path.name for path in out.rglob("*.nii.gz")} == {"b.nii.gz"}


def test_a_case_whose_scans_are_gone_gets_no_prediction_from_old_crops(small_run, tmp_path):
    write_case(tmp_path / "in/a", 70, ("T1", "T2"))
    study = predict(small_run.model, tmp_path / "in", tmp_path).folder.with_name("out-study")
    shutil.rmtree(tmp_path / "in")
    with pytest.raises(InputError, match="scans are no longer"):
        library.predict(small_run.model, study, tmp_path / "out")


def test_a_correction_wins_under_the_studys_own_spelling(small_run, tmp_path):
    write_case(tmp_path / "in/a", 70, ("t1", "t2"))
    before = predict(small_run.model, tmp_path / "in", tmp_path).cases
    sitk.WriteTransform(sitk.TranslationTransform(3, (8, 0, 0)), str(tmp_path / "mine.tfm"))
    library.review(tmp_path / "out-study", "a", "t2", tmp_path / "mine.tfm")
    assert predict(small_run.model, tmp_path / "in", tmp_path).cases != before


def test_a_run_is_not_overwritten_by_predictions(small_run, small_study):
    with pytest.raises(InputError, match="did not write"):
        library.predict(small_run.model, small_study, small_run.folder)


class _Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_is_refused_and_not_run(small_run, small_study, tmp_path):
    model = shutil.copytree(small_run.model, tmp_path / "model")
    for path, given in ((tmp_path / "model.pt", tmp_path / "model.pt"), (model / "fold-1.safetensors", model)):
        torch.save(_Trap(tmp_path / "ran"), path)
        with pytest.raises(InputError, match="can run code"):
            library.predict(given, small_study, tmp_path / "out")
    assert not (tmp_path / "ran").exists()


def test_a_model_names_no_case_path_or_plain_image_hash(small_run, small_source):
    text = "".join((small_run.model / name).read_text() for name in ("model.json", "MODEL_CARD.md"))
    assert small_source.name not in text and '"003"' not in text
    assert read_volume(small_source / "003/T1.nii.gz").content_hash() not in text
    assert {path.suffix for path in small_run.model.iterdir()} == {".json", ".safetensors", ".md"}
