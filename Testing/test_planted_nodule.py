"""The whole job at default settings, on synthetic cases whose answer is known."""

import json

import numpy as np
import pytest
import SimpleITK as sitk

import TumorTransformerLib as library
from TumorTransformerLib.evaluation.map_checks import randomise
from TumorTransformerLib.imaging.reading import read_volume
from TumorTransformerLib.jobs.phantoms import NODULE_RADIUS_MM, make_phantom

from .helpers import STORAGE_ORDERS, peak_mm, real, restored, rows_of, save, write_rows


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return library.demo(tmp_path_factory.mktemp("demo"), device="cpu")


def test_the_relation_at_a_nodule_is_learnt_where_measurements_fail(demo):
    assert demo.run.metrics["auc"].value >= 0.95
    assert demo.run.measurements["auc"].value < 0.75
    assert {row["status"] for row in rows_of(demo.run.folder.parent / "study/registration.csv")} == {"registered"}


def test_maps_peak_on_the_nodule(demo):
    # Only the nodule can show that the sequences disagree. That they agree, other tissue shows too.
    discordant = list(demo.peak_errors_mm.values())[1::2]
    assert len(discordant) == 30 and max(discordant) < NODULE_RADIUS_MM and demo.peaks_on_nodule >= 57
    maps, nodule_mm = demo.picture.parent, make_phantom(1).nodule_mm
    for path in ("synthetic002.nii.gz", "attention/synthetic002.nii.gz", "classes/discordant/synthetic002.nii.gz"):
        assert np.linalg.norm(peak_mm(maps / path) - nodule_mm) < NODULE_RADIUS_MM
    shares = json.loads((maps / "synthetic002.json").read_text())
    assert min(shares["sequences"].values()) > 0.1 and sum(shares["sequences"].values()) == pytest.approx(1, abs=1e-3)
    key_slice = max(shares["slices"], key=lambda each: each["share"])
    assert abs(key_slice["centre_lps_mm"][2] - nodule_mm[2]) < NODULE_RADIUS_MM


def test_the_maps_pass_the_removal_check_and_change_with_random_weights(demo):
    check = json.loads((demo.run.folder / "metrics.json").read_text())["map_check"]
    assert check["strongest"]["value"] > check["random"]["value"] + 0.1
    prepared, ensemble = library.prepare(demo.run.folder.parent / "study"), library.load_model(demo.run.model).ensemble
    inputs = ensemble.inputs(prepared, prepared.cases[0])
    trained = ensemble.maps(inputs, [0]).evidence[0]
    randomise(ensemble, 0)
    assert np.abs(ensemble.maps(inputs, [0]).evidence[0] - trained).sum() > 0.8 * np.abs(trained).sum()


def test_phantoms_of_one_outline_are_neither_copies_nor_unusual(demo):
    assert not demo.run.audit.findings
    assert not any(row["unlike_training"] for row in rows_of(demo.run.folder / "predictions.csv"))


def test_all_48_storage_orders_give_one_prediction_and_one_map(demo, tmp_path):
    phantom = make_phantom(1, seed=5)
    for number in range(48):
        # Each file of a case is stored in another order.
        for shift, (name, volume) in enumerate((phantom.scans | {"mask": phantom.mask}).items()):
            save(tmp_path / f"in/{number}/{name}.nii", restored(volume, *STORAGE_ORDERS[(number + 7 * shift) % 48]))
    study = library.import_study(tmp_path / "in", tmp_path / "study").folder
    cases = library.predict(demo.run.model, study, tmp_path / "out", maps=True, device="cpu").cases
    assert len(cases) == 48 and {case.predicted for case in cases} == {phantom.label}
    assert np.ptp([case.probabilities[phantom.label] for case in cases]) < 1e-3
    first = read_volume(tmp_path / "out/maps/0.nii.gz")
    for number in range(48):
        found = read_volume(tmp_path / f"out/maps/{number}.nii.gz")
        assert np.abs(found.voxels - first.voxels).max() < 0.01 * first.voxels.max()
        assert np.linalg.norm(peak_mm(tmp_path / f"out/maps/{number}.nii.gz") - phantom.nodule_mm) < NODULE_RADIUS_MM


@pytest.mark.parametrize(("case", "first", "second"), [("ReMIND-022", "T1c", "T2"), ("ProstateX-0000", "T2", "ADC")])
def test_the_map_of_a_real_oblique_scan_has_its_grid_and_lies_on_its_lesion(demo, tmp_path, case, first, second):
    row = {"case": case, "T1": real(case, first), "T2": real(case, second), "mask": real(case, "mask")}
    study = library.import_study(write_rows(tmp_path / "t.csv", [row]), tmp_path / "study").folder
    (predicted,) = library.predict(demo.run.model, study, tmp_path / "out", maps=True, device="cpu").cases
    assert "Unlike the training cases" in predicted.warnings and len(predicted.prediction_set) == 2
    evidence, mask = sitk.ReadImage(str(tmp_path / f"out/maps/{case}.nii.gz")), sitk.ReadImage(str(row["mask"]))
    assert evidence.GetSize() == mask.GetSize() and evidence.GetOrigin() == pytest.approx(mask.GetOrigin(), abs=1e-3)
    attention_peak = mask.TransformPhysicalPointToIndex(
        peak_mm(tmp_path / f"out/maps/attention/{case}.nii.gz").tolist()
    )
    assert mask[attention_peak] == 1
