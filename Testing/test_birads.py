"""The BI-RADS model, on synthetic pictures."""

import json

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st

import TumorTransformerLib as library
from TumorTransformerLib.imaging.reading import read_volume, write_picture
from TumorTransformerLib.learning.birads.course import _jittered
from TumorTransformerLib.learning.birads.probe import fit_probe
from TumorTransformerLib.learning.birads.recipes import RECIPES
from TumorTransformerLib.models.birads import boxes
from TumorTransformerLib.models.birads.decoder import category_loss
from TumorTransformerLib.models.birads.published import OneLook, as_photograph
from TumorTransformerLib.models.birads.two_looks import FrozenEncoder
from TumorTransformerLib.models.weight_files import locate_weights

from .helpers import problem_of, rows_of, write_case, write_rows
from .host import open_desk
from .nodules import CATEGORIES, COLUMNS, picture

SMALL = {"side": 112, "encoder_depth": 3, "epochs": 60}


def overlap(first, second):
    first, second = np.array(first, float), np.array(second, float)
    shared = (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0).prod()
    return shared / ((first[2:] - first[:2]).prod() + (second[2:] - second[:2]).prod() - shared)


@pytest.fixture(scope="module")
def nodules(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("nodules"), []
    for number in range(30):
        pixels, nodule, box = picture(number, number % 3)
        write_picture(folder / f"{number}.png", pixels)
        write_picture(folder / f"{number}_mask.png", 255 * nodule.astype(np.uint8))
        mark = {"mask": f"{number}_mask.png"} if number % 2 else dict(zip(COLUMNS, box, strict=True))
        outcome = ("benign", "", "malignant")[number % 3]
        rows.append(
            {"case": f"n{number:02}", "image": f"{number}.png", "label": CATEGORIES[number % 3], "pathology": outcome}
            | mark
        )
    return library.import_study(write_rows(folder / "t.csv", rows), folder / "study").folder


@pytest.fixture(scope="module")
def nodules_run(nodules):
    return library.train(
        nodules, nodules.parent / "run", model="birads", recipe="quick", folds=2, device="cpu", settings=SMALL
    )


def test_held_out_nodules_are_found_and_ordered_without_their_marks(nodules_run):
    rows = rows_of(nodules_run.folder / "predictions.csv")
    overlaps = [overlap([row[c] for c in COLUMNS], picture(n, n % 3)[2]) for n, row in enumerate(rows)]
    assert 0.65 < np.mean(overlaps) < 0.99
    metrics = json.loads((nodules_run.folder / "metrics.json").read_text())
    assert metrics["box_iou"]["value"] == pytest.approx(np.mean(overlaps), abs=0.01)
    assert metrics["quadratic_kappa"]["value"] > 0.8 and metrics["malignancy_auc"]["value"] > 0.95


def test_a_new_picture_gets_its_box_and_map_and_a_drawn_box_is_used(nodules_run, tmp_path):
    (rough, _, rough_box), (smooth, nodule, smooth_box) = picture(103, 2), picture(108, 0)
    assert overlap(rough_box, smooth_box) == 0
    write_picture(tmp_path / "one.png", rough)
    write_picture(tmp_path / "two.png", np.where(nodule, smooth, rough))
    rows = [
        {"case": "found", "image": "one.png"},
        {"case": "rough", "image": "two.png", **dict(zip(COLUMNS, rough_box, strict=True))},
        {"case": "smooth", "image": "two.png", **dict(zip(COLUMNS, smooth_box, strict=True))},
    ]
    study = library.import_study(write_rows(tmp_path / "t.csv", rows), tmp_path / "study").folder
    library.predict(nodules_run.model, study, tmp_path / "out", maps=True, device="cpu")
    found, on_rough, on_smooth = rows_of(tmp_path / "out/predictions.csv")
    assert overlap([found[c] for c in COLUMNS], rough_box) > 0.6 and found["predicted"] == "5"
    assert [float(on_smooth[c]) for c in COLUMNS] == pytest.approx(smooth_box, abs=0.01)
    assert float(on_rough["malignancy"]) > 0.5 > float(on_smooth["malignancy"])
    for kind in ("", "attention"):
        x, y, _ = read_volume(tmp_path / "out/maps" / kind / "found.nii.gz").peak_mm
        assert rough_box[0] - 8 < x < rough_box[2] + 8 and rough_box[1] - 8 < y < rough_box[3] + 8

    with open_desk(tmp_path) as desk:
        from TumorTransformerPanels.selfTest import overlayPoints

        desk.open_study(study)
        desk.session.predictions.choose(nodules_run.model)
        predict = desk.window.open("Predict")
        desk.wait(lambda: desk.session.predictions.maps and desk.session.view)
        predict.kind.setCurrentText("Attention")
        predict.threshold.value = 50
        drawn = overlayPoints(desk.views[0])[:, :2]
        assert (
            overlap([*drawn.min(axis=0), *drawn.max(axis=0)], rough_box) > 0.6 and "malignancy" in predict.verdict.text
        )


def test_a_volume_is_set_aside_by_name(nodules_run, tmp_path):
    write_picture(tmp_path / "flat.png", picture(0, 0)[0])
    rows = [{"case": "flat", "image": "flat.png"}, {"case": "mri", "image": write_case(tmp_path / "a") / "T1.nii.gz"}]
    study = library.import_study(write_rows(tmp_path / "t.csv", rows), tmp_path / "study").folder
    assert "one 2D image" in problem_of(library.predict(nodules_run.model, study, tmp_path / "out"), "mri")


def test_the_papers_recipe_trains_saves_and_predicts(nodules, tmp_path):
    rows = [row for row in rows_of(nodules / "cohort.csv") if row["label"] != "4a"][:4]
    study = library.import_study(
        write_rows(tmp_path / "t.csv", [row | {"pathology": ""} for row in rows]), tmp_path / "study"
    ).folder
    settings = {"epochs": 1, "batch_size": 2, "context_depth": 1, "decoder_depth": 1}
    run = library.train(
        study, tmp_path / "run", model="birads", recipe="paper", folds=2, device="cpu", settings=settings
    )
    row = rows_of(run.folder / "predictions.csv")[0]
    assert "malignancy" not in row and -0.5 <= float(row["x_min"]) < float(row["x_max"]) <= 199.5


def test_the_encoders_are_timms_pretrained_ones():
    def reference(name, **options):
        return timm.create_model(
            name, pretrained=True, pretrained_cfg_overlay={"file": locate_weights(name)}, **options
        ).eval()

    pictures, paper, full = torch.rand(1, 1, 224, 224), RECIPES["paper"].network, RECIPES["full"].network
    (network := OneLook(paper, 5).eval()).load_pretrained()
    with torch.no_grad():
        stages = reference(paper.encoder).forward_intermediates(as_photograph(pictures), norm=True)[1]
        assert [stage.shape[1:3] for stage in stages] == [(96, 56), (192, 28), (384, 14), (768, 7)]
        assert torch.allclose(network.tokens(pictures), stages[-1].flatten(2).mT, atol=1e-4)
        assert network(pictures).boxes.shape == (1, 5, 4)
        pictures = torch.rand(1, 1, full.side, full.side)
        expected = reference(full.encoder, img_size=full.side).forward_features(as_photograph(pictures))[:, 1:]
        assert torch.allclose(FrozenEncoder.pretrained(full)(pictures)[..., 384:768], expected, atol=1e-4)


def test_a_far_miss_costs_more_than_a_near_one_only_where_categories_are_ordered():
    near, far, label = torch.tensor([[0.0, 3, 0, 0, 0]]), torch.tensor([[0.0, 0, 0, 0, 3]]), torch.tensor([0])
    assert category_loss(far, label, True, 0) > category_loss(near, label, True, 0) + 1
    assert category_loss(far, label, False, 0) == pytest.approx(category_loss(near, label, False, 0))


@given(st.integers(0, 10**6))
def test_a_window_shows_a_box_where_it_is_said_to_be_and_never_upside_down(seed):
    torch.manual_seed(seed)
    (left, top), (width, height) = torch.randint(20, 50, (2,)).tolist(), torch.randint(12, 40, (2,)).tolist()
    mask = torch.zeros(1, 1, 100, 100)
    mask[..., top : top + height, left : left + width] = 1
    box = boxes.bounds(mask[0] > 0)
    assert box[0] * 100 == pytest.approx([left, top, left + width, top + height], abs=1e-3)
    window = _jittered(boxes.window_around(box), 0.02, 0.05)
    (x0, y0, x1, y1), seen = boxes.inside(window, box)[0].tolist(), boxes.cut(mask, window, 64)
    assert boxes.bounds(seen[0] > 0.5)[0] == pytest.approx([min(x0, x1), y0, max(x0, x1), y1], abs=0.03)
    assert (window[0, 2] - window[0, 0]).abs() == pytest.approx(window[0, 3] - window[0, 1])
    assert boxes.bounds(boxes.pasted(seen[0], window[0], 100) > 0.5) == pytest.approx(box, abs=0.015)


def test_the_probe_is_unsure_on_noise_though_it_fits_it_and_its_ordered_logits_have_one_peak():
    random, labels = np.random.default_rng(0), np.arange(100) % 5
    features = random.normal(size=(100, 1, 500)).repeat(2, axis=1)
    for signal, least, most in ((0, 0.2, 0.3), (0.6, 0.7, 1)):
        weights, offsets = fit_probe(
            features + signal * labels[:, None, None], labels, np.full(100, np.nan), np.arange(100), True
        )
        logits = ((random.normal(size=(100, 500)) + signal * labels[:, None]) @ weights.T + offsets)[:, :5]
        assert least <= torch.tensor(logits).softmax(dim=1).amax(dim=1).mean() <= most
        assert (np.diff(logits, 2) <= 1e-9).all()


@given(st.integers(0, 10**6))
def test_a_handful_of_noisy_patients_never_make_the_probe_sure(seed):
    random, labels = np.random.default_rng(seed), np.arange(6) % 3
    weights, offsets = fit_probe(random.normal(size=(6, 2, 500)), labels, (labels == 2) * 1.0, np.arange(6), True)
    logits = torch.tensor(random.normal(size=(50, 500)) @ weights.T + offsets)
    assert logits[:, :3].softmax(dim=1).amax(dim=1).mean() < 0.8
