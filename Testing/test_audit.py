import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import TumorTransformerLib as library
from TumorTransformerLib.evaluation.audit import audit_plan
from TumorTransformerLib.evaluation.confounders import associations
from TumorTransformerLib.evaluation.factors import Factor, factors_of
from TumorTransformerLib.imaging.geometry import Volume
from TumorTransformerLib.imaging.likeness import near_copies, perceptual_hash
from TumorTransformerLib.imaging.reading import read_volume
from TumorTransformerLib.study.ordered_categories import is_malignant

from .helpers import SMALL, ball, real, rows_of, save, scan, shared, write_rows
from .planned import case, cohort, plan_of


def anatomy(seed, shape=SMALL.shape):
    return 100 + 300 * ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5).astype(np.float32)


def pairs_among(images):
    hashes = [*map(perceptual_hash, images)]
    return {pair for pair in near_copies(hashes, hashes) if pair[0] < pair[1]}


def found(audit, kind):
    return [finding for finding in audit.findings if finding.kind == kind]


@settings(max_examples=15)
@given(st.sampled_from([(1, 90, 120), (24, 50, 50)]), st.floats(0.7, 2), st.floats(0.01, 100), st.integers(0, 99))
def test_a_resampled_and_rescaled_image_is_known_and_others_are_not(shape, zoom, gain, seed):
    images = [anatomy(seed + number, shape) for number in range(5)]
    zooms = (1 if shape[0] == 1 else zoom, zoom, zoom)
    copy = gain * ndimage.zoom(images[0], zooms, order=1, grid_mode=True, mode="nearest") + 7
    assert pairs_among([*images, copy]) == {(0, 5)}


def test_scans_that_only_share_an_outline_or_are_blank_are_no_copies():
    outline = 3000.0 * ball(radius_mm=25).voxels
    assert not pairs_among([scan(seed).voxels for seed in range(12)] + [np.zeros(SMALL.shape)] * 2)
    assert not pairs_among([outline + anatomy(seed) * (outline > 0) for seed in range(12)])


def test_real_mri_is_known_after_resampling_and_a_picture_after_jpeg():
    scans = [read_volume(real(patient, "T2")).voxels for patient in ("ProstateX-0000", "ProstateX-0218")]
    Image.fromarray((255.0 * scans[1][9] / scans[1].max()).astype(np.uint8)).save(
        jpeg := io.BytesIO(), "JPEG", quality=30
    )
    images = [*scans, scans[0][:, ::2, ::2], scans[1][9:10], scans[0][9:10], np.array(Image.open(jpeg))[None]]
    assert pairs_among(images) == {(0, 2), (3, 5)}


def test_breastmnists_39_near_copies_across_its_splits_are_found():
    with np.load(shared("medmnist/breastmnist.npz")) as file:
        test, training = file["test_images"], file["train_images"]
    correlation = np.corrcoef(test.reshape(156, -1), training.reshape(546, -1))[:156, 156:]
    pairs = list(near_copies(*([perceptual_hash(image[None]) for image in part] for part in (test, training))))
    known = set(np.flatnonzero(correlation.max(axis=1) > 0.99))
    assert len(known) == 39 and known <= {first for first, _ in pairs}
    assert min(correlation[pair] for pair in pairs) > 0.9


def test_breast_has_no_copy_but_its_pixel_size_predicts_malignancy(tmp_path):
    cases = library.import_study(shared("breast-ultrasound"), tmp_path / "study").cases
    assert len(cases) == 191 and not pairs_among(read_volume(each.scans["image"]).voxels for each in cases)
    malignant = np.array([bool(is_malignant(each.others["pathology"])) for each in cases], int)
    size = Factor("pixel size", np.array([each.pixel_mm for each in cases]), True)
    (association,) = associations([size], "malignancy", malignant, np.arange(191))
    assert association.confounds and association.auc == pytest.approx(0.69, abs=0.02)


def test_planted_copies_are_mended_in_our_folds_and_marked_in_a_supplied_split(tmp_path):
    source = tmp_path / "source"
    rows = [{"case": f"c{number}", "label": "ab"[number % 2]} for number in range(8)]
    for number, row in enumerate(rows):
        save(source / row["case"] / "T1.nii.gz", Volume(anatomy(number), SMALL))
        save(source / row["case"] / "mask.nii.gz", ball())
    original = sitk.ReadImage(str(source / "c1/T1.nii.gz"))
    finer = sitk.Resample(
        original,
        [48, 48, 30],
        outputOrigin=original.GetOrigin(),
        outputSpacing=(1.5, 1.5, 2),
        outputDirection=original.GetDirection(),
        useNearestNeighborExtrapolator=True,
    )
    for name, twin, image in (
        ("resaved", "c0", sitk.ReadImage(str(source / "c0/T1.nii.gz"))),
        ("resampled", "c1", finer * 3),
    ):
        shutil.copytree(source / twin, source / name, ignore=shutil.ignore_patterns("T1*"))
        sitk.WriteImage(image, str(source / name / "T1.nrrd"))
        rows.append({"case": name, "label": "a"})
    write_rows(source / "labels.csv", rows)
    study = library.import_study(source, tmp_path / "study").folder

    ours = library.audit(study, folds=2)
    assert not found(ours, "leak") and found(ours, "copies")[0].groups == (("c0", "resaved"), ("c1", "resampled"))
    assert found(ours, "conflict")[0].groups == (("c1 (b)", "resampled (a)"),)

    table = rows_of(study / "cohort.csv")
    write_rows(study / "cohort.csv", [row | {"split": "test" if row["case"] > "c5" else "train"} for row in table])
    (leak,) = found(library.audit(study, folds=2), "leak")
    assert leak.groups[1][1] == "resampled (test)" and len(leak.groups) == 2
    assert "resaved (test)" in (study / "audit/audit.csv").read_text()


def test_a_patient_on_two_sides_and_a_small_class_are_named():
    split = [case("x", "a", "P07", split="train"), case("y", "a", "p7", split="test"), case("z", "b", split="test")]
    audit = audit_plan(plan_of([*cohort(), *split, case("r1", "rare"), case("r2", "rare")]))
    (leak,) = found(audit, "leak")
    assert "a patient on two sides" in leak.text and leak.groups[0][1] == "y (test)"
    assert [finding.text[:30] for finding in found(audit, "small class")] == [
        "Class 'rare' has 2 patients fo",
        "No scored case is of class 'ra",
    ]


def test_two_lesions_in_one_scan_may_differ_in_label():
    first, second = case("x", "a", "p", image="same"), case("y", "b", "p", image="same")
    elsewhere = replace(second.findings, crop_grid=SMALL.to_json())
    assert found(audit_plan(plan_of([*cohort(), first, second])), "conflict")
    assert not audit_plan(plan_of([*cohort(), first, replace(second, findings=elsewhere)])).findings


@pytest.mark.parametrize(
    ("factor", "change", "cells"),
    [
        ("Site", {}, {"Site": "north"}),
        ("ManufacturerModelName", {}, {"ManufacturerModelName": "north"}),
        ("voxel size", {"voxel_mm": 0.7}, {}),
        ("kind of lesion mark", {"mark": "point"}, {}),
        ("missing T2", {"sequences": ["T1"]}, {}),
    ],
)
@pytest.mark.parametrize("confounded", [True, False])
def test_a_factor_is_reported_only_when_it_tells_the_label(factor, change, cells, confounded):
    odd = [number % 2 and number < 34 if confounded else number % 4 < 2 for number in range(40)]
    cases = [case(f"c{n}", "ab"[n % 2], **(change if odd[n] else {})) for n in range(40)]
    columns = {f"c{n}": {"grade": "ab"[n % 2]} | (cells if odd[n] else {}) for n in range(40)}
    tested = {each.factor: each.confounds for each in audit_plan(plan_of(cases, columns=columns)).associations}
    assert tested[factor] == confounded and "grade" not in tested


def test_identifiers_and_dates_are_no_factors():
    private = ("Patient name", "MRN", "StudyDate", "exam", "hospital_id", "date of birth")
    columns = {f"c{n:03}": dict.fromkeys((*private, "Age", "sex"), str(n)) for n in range(12)}
    plan = plan_of(cohort(), columns=columns)
    assert [factor.name for factor in factors_of(plan.prepared, plan.cases)] == ["hospital_id", "Age", "sex"]


def test_a_fold_pretrains_on_no_patient_that_it_holds_out():
    labelled = [case(f"c{n}", "ab"[n % 2], f"p{n}", fold=str(n // 4)) for n in range(8)]
    others = [case("free", ""), case("of p0", "", "p0"), case("tested", "", split="test"), case("twin", "", image="c7")]
    plan = plan_of([*labelled, *others], model="pg3d")
    assert [[each.id for each in plan.unlabelled(fold)] for fold in (0, 1)] == [["free", "twin"], ["free", "of p0"]]
    assert plan.fingerprint != plan_of([*labelled, *others[1:]], model="pg3d").fingerprint
