"""PG3D-ViT: its registration, its prompts, and each way in which following the paper literally goes wrong."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from scipy import ndimage
from scipy.spatial.transform import Rotation
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.imaging import prompts
from TumorTransformerLib.imaging.crop_geometry import CropSettings
from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume
from TumorTransformerLib.imaging.reading import read_volume
from TumorTransformerLib.learning.pg3d import pretraining
from TumorTransformerLib.learning.pg3d.prompting import fit_atlas
from TumorTransformerLib.learning.pg3d.recipes import ABLATIONS, RECIPES
from TumorTransformerLib.learning.pg3d.views import find_symmetries, prediction_views, symmetry_group
from TumorTransformerLib.learning.recipes import recipe_named
from TumorTransformerLib.models.pg3d.atlas import Atlas, draw_references
from TumorTransformerLib.models.pg3d.encoder import MaskedAutoencoder
from TumorTransformerLib.models.pg3d.network import PG3D, Aggregator
from TumorTransformerLib.models.pg3d.poses import find_poses

from .helpers import rows_of, save, write_case, write_rows
from .host import open_desk

QUICK = RECIPES["quick"].network
SHORT = {"epochs": 2, "pretraining_epochs": 1}
SIDE = 24
LESION = np.array([0.2, -0.15, 0.3])


def organ(seed, diseased, degrees=20, mirrored=False, side=SIDE):
    """A synthetic lopsided organ in a random pose, and its lesion's voxel."""
    random = np.random.default_rng(seed)
    turn = Rotation.from_rotvec(random.uniform(-1, 1, 3) * degrees / 3**0.5, degrees=True).as_matrix()
    turn, shift = turn * [1, 1, -1 if mirrored else 1], random.uniform(-0.12, 0.12, 3)
    points = (np.moveaxis(np.indices((side,) * 3), 0, -1) + 0.5) * 2 / side - 1
    own = (points - shift) @ turn

    def blob(centre, radii):
        return np.clip(3 - 3 * np.square((own - centre) / radii).sum(axis=-1), 0, 1)

    values = blob(0, [0.55, 0.65, 0.75]) + blob([-0.2, 0.3, -0.35], 0.25) - 0.6 * blob([0.1, -0.3, -0.2], 0.25)
    values = values + diseased * 0.8 * blob(LESION, 0.2) + random.normal(0, 0.05, values.shape)
    return values.clip(0).astype(np.float32), (turn @ LESION + shift + 1) * side / 2 - 0.5


def training_prompts(volumes, labels, patients=None, config=QUICK):
    torch.manual_seed(0)
    volumes, atlas = torch.as_tensor(volumes), Atlas(config, volumes.shape[1:], 2, True)
    found = torch.zeros(len(labels), 2, *volumes.shape[1:])
    patients = np.arange(len(labels)) if patients is None else patients
    for positions, batch in fit_atlas(atlas, volumes.__getitem__, labels, patients, [1]):
        found[positions] = batch[:, 0]
    return found.numpy(), atlas


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_pose_carries_the_frames_lesion_onto_the_volumes_even_from_left_to_right(mirrored):
    frame, place = organ(0, True, degrees=0)
    volumes, places = zip(*(organ(seed, True, 35, mirrored) for seed in range(1, 9)), strict=True)
    poses = find_poses(torch.tensor(frame), 3 * torch.tensor(np.array(volumes)), torch.ones(3), (0,)).numpy()
    found = (poses @ [*((place[::-1] + 0.5) * 2 / SIDE - 1), 1])[:, 2::-1]
    assert np.abs((found + 1) * SIDE / 2 - 0.5 - places).max() < 0.5


def test_a_turn_is_rigid_in_the_patient_and_not_in_the_voxels():
    frame, moved = (torch.tensor(organ(seed, True, degrees)[0][::3]) for seed, degrees in ((0, 0), (1, 25)))
    sides = torch.tensor([1.0, 2.0, 0.5])
    linear = find_poses(frame, moved[None], sides)[0, :3, :3] * sides[:, None] / sides
    assert linear @ linear.T == pytest.approx(np.eye(3), abs=1e-3) and not torch.allclose(
        linear, torch.eye(3), atol=0.01
    )


def test_the_prompt_covers_a_lesion_planted_at_one_place_in_differently_posed_volumes():
    labels = np.arange(40) % 2
    volumes, places = zip(*(organ(seed, label) for seed, label in enumerate(labels)), strict=True)
    found, _ = training_prompts(np.array(volumes), labels)
    for (spatial, anatomical), place in zip(found, places, strict=True):
        assert spatial[tuple(np.rint(place).astype(int))] == 1 and spatial.mean() < 0.02
        # The equation's negative average, in which the lesion's place is plain organ.
        assert anatomical[tuple(np.rint(place).astype(int))] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("references", ["averages", "patients"])
def test_on_noise_a_training_cases_prompt_does_not_reveal_its_label(references):
    """Each patient has two identical volumes, so leaving out only the case would leak too."""
    random, config = (
        np.random.default_rng(0),
        replace(QUICK, references=references, drawn=100, window=1, top_share=0.2, kept=1),
    )
    volumes = random.uniform(0.2, 1, (100, 1, 16, 16)).astype(np.float32).repeat(2, axis=0)
    labels, patients = (np.arange(100) % 2).repeat(2), np.arange(100).repeat(2)

    def revealed(found):
        spatial, anatomical, own = (each[::2].reshape(100, -1) for each in (found[:, 0], found[:, 1], volumes))
        # A volume that is among its own references looks like its own class's average.
        likeness = (spatial * (anatomical - 0.6) * (own - 0.6)).sum(axis=1)
        learnt = cross_val_predict(
            LogisticRegression(), np.hstack([spatial, anatomical]), labels[::2], method="decision_function"
        )
        return max(abs(roc_auc_score(labels[::2], scores) - 0.5) for scores in (likeness, learnt))

    found, atlas = training_prompts(volumes, labels, patients, config)
    assert revealed(found) < 0.16
    tensor = torch.tensor(volumes)
    assert revealed(atlas.prompts(atlas.averages(tensor, atlas.poses(tensor), [1]))[:, 0].numpy()) > 0.35


@given(st.integers(0, 10**6), st.floats(1e-3, 1e4), st.floats(-2, 0))
def test_the_difference_is_bounded_ignores_air_and_does_not_depend_on_units(seed, unit, lowest):
    pair = np.random.default_rng(seed).uniform(lowest, 1, (2, 4, 8, 8))
    pair[:, :2] *= 1e-4
    found = prompts.difference(*pair)
    assert found.min() >= 0 and 0 < found.max() < 1 and not found[:2].any()
    assert prompts.difference(*(unit * pair)) == pytest.approx(found)


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 5]), st.integers(1, 9), st.sampled_from([1, 6]))
def test_the_logical_convolution_counts_top_voxels_in_a_window(seed, window, least, slices):
    differences = np.random.default_rng(seed).uniform(0.1, 1, (slices, 10, 10))
    top = differences >= np.sort(differences, axis=None)[-20 * slices]
    box = np.ones((window if slices > 1 else 1, window, window))
    expected = ndimage.convolve(top.astype(int), box, mode="constant") >= least
    assert np.array_equal(prompts.spatial_prompt(differences, 0.2, window, least / box.size), expected)


def test_the_aggregator_is_the_papers_cross_attention_with_repeated_keys_and_values():
    torch.manual_seed(0)
    aggregator = Aggregator(replace(RECIPES["paper"].network, width=8), 1, 1, prompted=True)
    tokens, anatomical, spatial = torch.randn(3, 1, 1, 2, 5, 8)
    repeated = torch.cat([tokens, tokens], dim=3)
    attended = torch.nn.functional.scaled_dot_product_attention(
        aggregator.query(torch.cat([anatomical, spatial], dim=3)), aggregator.key(repeated), aggregator.value(repeated)
    )
    reading = aggregator(tokens, torch.ones(1, 1, dtype=bool), (anatomical[:, :, None], spatial[:, :, None]))
    assert reading.logits.item() == pytest.approx(
        (attended.mean(dim=(0, 1, 2, 3)) @ aggregator.head[0, 0]).item(), abs=1e-6
    )


@pytest.mark.parametrize(
    ("recipe", "settings"), [("paper", {"depth": 1}), ("full", {}), *(("quick", s) for s in ({}, *ABLATIONS.values()))]
)
def test_every_weight_learns_and_an_absent_sequence_changes_nothing(recipe, settings):
    torch.manual_seed(0)
    config = recipe_named("pg3d", recipe).with_settings(settings).network
    network = PG3D(config, CropSettings(layout="volume", shape=(8, 16, 16)), 2, 3)
    if config.pretraining == "imagenet":
        network.encoder.load_imagenet(config.encoder)
    volumes, present = torch.rand(2, 2, 8, 16, 16), torch.tensor([[True, True], [True, False]])
    given_prompts = torch.rand(2, 2, 3, 2, 8, 16, 16) if network.atlases else None
    sum(reading.logits.square().sum() for reading in network(volumes, present, given_prompts)).backward()
    assert all(
        weights.grad is not None and weights.grad.any()
        for name, weights in network.named_parameters()
        if name.endswith("weight")
    )
    before = network.eval()(volumes, present, given_prompts)[0].logits
    volumes[1, 1] = 9
    assert torch.equal(network(volumes, present, given_prompts)[0].logits, before)


@pytest.mark.parametrize("recipe", ["paper", "quick"])
def test_the_autoencoder_cannot_see_what_it_must_restore(recipe):
    network, restored = MaskedAutoencoder(replace(RECIPES[recipe].network, depth=1), (4, 16, 16)), []
    network.decoder.register_forward_hook(lambda module, arguments, output: restored.append(output))
    volumes = torch.rand(2, 1, 4, 16, 16, requires_grad=True)
    network(volumes)
    (seen,) = torch.autograd.grad(restored[0].square().sum(), volumes)
    assert network.encoder.patches(seen).any(dim=3).float().mean() == 0.25


def test_only_symmetries_that_the_cohort_has_are_used():
    upright = torch.tensor(np.array([organ(seed, False, side=12)[0] for seed in range(96)]))[:, None]
    assert not find_symmetries(upright, torch.ones(3)).any()
    both_sides = torch.cat([upright[:48], upright[48:].flip(-1)])
    assert find_symmetries(both_sides, torch.ones(3)).tolist() == [False, False, True, False, False, False]
    everything = torch.ones(6, dtype=bool)
    assert len(set(symmetry_group(everything))) == 48 and len(set(prediction_views(everything))) == 8
    assert all(torch.equal(view.undone(view.of(upright)), upright) for view in symmetry_group(everything))


def test_no_stored_average_is_of_fewer_than_five_patients():
    patients = np.concatenate([np.arange(23), np.zeros(30, int)])
    marks = torch.eye(24)[patients].view(-1, 1, 4, 6)
    references = draw_references(marks, np.zeros(53, int), patients, QUICK).volumes.flatten(1)
    assert len(references) == 4 and references.max() <= 0.2 and (references > 0).sum(dim=0).max() == 1
    _, atlas = training_prompts(
        np.random.default_rng(0).random((12, 1, 8, 8), np.float32), (np.arange(12) < 4).astype(int)
    )
    assert not atlas.volumes.any() and not atlas.frame.any()


@pytest.fixture(scope="module")
def organs(tmp_path_factory):
    """Synthetic whole volumes with a supplied split, in which only the diseased cases have a mark."""
    folder, grid, rows = tmp_path_factory.mktemp("organs"), Grid.centred((5, 6, 7), AXIAL, 4.0, 16), []
    for number in range(52):
        diseased = number % 3 == 0
        voxels, place = organ(number, diseased, side=16)
        row = {"case": f"organ{number:02}", "T2": save(folder / f"{number}.nii.gz", Volume(100 * voxels, grid))}
        row |= {
            "label": ("healthy", "diseased")[diseased] * (number < 48),
            "patient": f"name{number if number != 51 else 47}",
        }
        row |= dict(zip("xyz", (grid.to_lps @ [*place, 1])[:3], strict=True)) if diseased else {}
        rows.append(row | {"split": "train" if number < 33 or number >= 48 else "val" if number < 39 else "test"})
    return library.import_study(write_rows(folder / "t.csv", rows), folder / "study")


@pytest.fixture(scope="module")
def organs_run(organs):
    settings = {"epochs": 120, "pretraining_epochs": 2}
    return library.train(
        organs.folder,
        organs.folder.parent / "run",
        model="pg3d",
        recipe="quick",
        folds=1,
        device="cpu",
        settings=settings,
    )


def test_whole_volumes_are_learnt_and_the_maps_lie_on_the_lesion(organs, organs_run, tmp_path):
    description = json.loads((organs_run.model / "model.json").read_text())
    assert description["crops"]["whole_volume"] and organs_run.metrics["auc"].value > 0.9
    assert "prompts_minus_none_auc" in json.loads((organs_run.folder / "metrics.json").read_text())
    (answer,) = library.predict(
        organs_run.model, organs.folder, tmp_path, cases=["organ42"], maps=True, device="cpu"
    ).cases
    row = next(row for row in rows_of(organs_run.folder / "predictions.csv") if row["case"] == "organ42")
    assert answer.probabilities["diseased"] == pytest.approx(float(row["p_diseased"]), abs=1e-6)
    lesion = [*organs.cases[42].point_mm.values()]
    for kind in ("classes/diseased", "prompts/diseased/T2/difference"):
        assert np.linalg.norm(read_volume(tmp_path / "maps" / kind / "organ42.nii.gz").peak_mm - lesion) < 8, kind


def test_a_saved_model_holds_no_patient_unless_asked(organs, organs_run, tmp_path):
    assert not any(
        word in (organs_run.model / "model.json").read_text() for word in ("organ0", "name1", str(organs.folder))
    )
    assert (load_file(organs_run.model / "fold-1.safetensors")["atlases.0.labels"] >= 0).sum() <= 33 // 5
    options = {"model": "pg3d", "recipe": "paper", "folds": 1, "device": "cpu"}
    with pytest.raises(InputError, match="keep_patients=true"):
        library.train(organs.folder, tmp_path / "run", **options)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_pretraining_takes_unlabelled_cases_but_no_held_out_patient_and_is_reused(organs, tmp_path, monkeypatch):
    seen, of_crops = [], pretraining.CohortArrays.of_crops

    class Watched:
        @staticmethod
        def of_crops(prepared, cases, compute):
            seen.append(sorted(case.id for case in cases))
            return of_crops(prepared, cases, compute)

    monkeypatch.setattr(pretraining, "CohortArrays", Watched)
    for name in ("first", "again"):
        library.train(
            organs.folder, tmp_path / name, model="pg3d", recipe="quick", folds=1, device="cpu", settings=SHORT
        )
    # The unlabelled organ51 is a test patient's.
    assert seen == [[f"organ{number:02}" for number in (*range(33), 48, 49, 50)]]
    assert rows_of(tmp_path / "first/predictions.csv") == rows_of(tmp_path / "again/predictions.csv")


def test_on_noise_with_random_labels_the_auc_stays_at_chance(tmp_path):
    random, counts = np.random.default_rng(0), {"train": 80, "val": 20, "test": 200}
    arrays = {f"{split}_images": random.integers(0, 256, (n, 12, 12), np.uint8) for split, n in counts.items()}
    np.savez(
        tmp_path / "noise.npz", **arrays, **{f"{s}_labels": random.integers(0, 2, (n, 1)) for s, n in counts.items()}
    )
    study = library.import_study(tmp_path / "noise.npz", tmp_path / "study").folder
    settings = {"epochs": 20, "pretraining_epochs": 1, "window": 1}
    run = library.train(study, tmp_path / "run", model="pg3d", recipe="quick", folds=1, device="cpu", settings=settings)
    assert run.metrics["auc"].value == pytest.approx(0.5, abs=0.12)


def test_three_classes_with_a_missing_sequence_and_single_patients_as_references(tmp_path):
    rows = [{"case": f"c{number}", "label": "abc"[number % 3]} for number in range(6)]
    for number, row in enumerate(rows):
        write_case(tmp_path / "in" / row["case"], number, ("T1", "T2")[: 1 + bool(number)], lesion=1.5 + number % 3)
    write_rows(tmp_path / "in/labels.csv", rows)
    study = library.import_study(tmp_path / "in", tmp_path / "study").folder
    settings = {
        "epochs": 1,
        "batch_size": 2,
        "pretraining_epochs": 1,
        "references": "patients",
        "keep_patients": True,
        "voxels": 4096,
    }
    run = library.train(study, tmp_path / "run", model="pg3d", recipe="quick", folds=2, device="cpu", settings=settings)
    (answer,) = library.predict(run.model, study, tmp_path / "out", cases=["c0"], maps=True, device="cpu").cases
    assert sum(answer.probabilities.values()) == pytest.approx(1) and "Scored without T2." in answer.warnings
    places = {
        path.relative_to(tmp_path / "out/maps/prompts").parts[:2]
        for path in (tmp_path / "out/maps/prompts").glob("*/*")
    }
    assert places == {(name, "T1") for name in "abc"}


def test_planes_without_geometry_are_fused_and_not_registered(tmp_path):
    for plane, slices in (("axial", 10), ("coronal", 14), ("sagittal", 12)):
        (tmp_path / "knees/train" / plane).mkdir(parents=True)
        np.save(tmp_path / f"knees/train/{plane}/0000.npy", (100 * organ(0, True)[0][4 : 4 + slices]).astype(np.uint8))
    (tmp_path / "knees/train-abnormal.csv").write_text("0000,1\n")
    prepared = library.prepare(library.import_study(tmp_path / "knees", tmp_path / "study").folder, model="pg3d")
    assert prepared.present(prepared.cases[0]).all() and not prepared.cases[0].findings.alignments
    assert not prepared.settings.placed and not (tmp_path / "study/transforms").exists()


def test_the_panel_redraws_at_once_and_a_painted_prompt_changes_the_prediction(organs, organs_run, tmp_path):
    with open_desk(tmp_path) as desk:
        import slicer

        desk.open_study(organs.folder)
        desk.session.openCase("organ42")
        desk.session.predictions.choose(organs_run.model)
        panel = desk.window.open("Prompts")
        desk.wait(lambda: panel.spatial and desk.session.view)
        own, shown = panel.probabilities.shares, panel.spatial.voxels.sum()
        panel.topShare.value = 30
        assert (
            slicer.util.arrayFromVolume(desk.window.viewer.node("Spatial prompt")).sum() > 3 * shown
            and len(desk.views) == 9
        )

        desk.click(panel.correct)
        assert desk.module_name == "SegmentEditor"
        editor = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
        painted = editor.GetSegmentationNode().GetBinaryLabelmapInternalRepresentation(editor.GetSelectedSegmentID())
        painted.GetPointData().GetScalars().Fill(1)
        painted.Modified()
        desk.select_module("TumorTransformer")
        desk.wait(lambda: panel.spatial and panel.revert.enabled)
        corrected = panel.probabilities.shares
        assert corrected != own and panel.spatial.voxels.sum() == np.prod(painted.GetDimensions())
        assert library.predict(organs_run.model, organs.folder, tmp_path / "out", cases=["organ42"]).cases[
            0
        ].probabilities == pytest.approx(corrected, abs=1e-4)
        desk.click(panel.revert)
        desk.wait(lambda: panel.probabilities.shares == own)
