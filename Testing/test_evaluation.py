"""The report, outside tests, comparisons and the baseline, on synthetic scans."""

import json
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from sklearn import metrics

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.imaging.geometry import Volume
from TumorTransformerLib.imaging.reading import read_volume, write_picture
from TumorTransformerLib.study.results import read_results

from .helpers import TINY, problem_of, python, rows_of, save, write_case, write_rows

NAMES = {"dim": "<b>x</b>", "bright": "=1+1"}
OPTIONS = {"recipe": "quick", "folds": 2, "device": "cpu", "settings": TINY}


@pytest.fixture(scope="module")
def ablated(small_source, tmp_path_factory):
    """Two runs with awkward class names, of a study that then had a label changed and a case removed."""
    folder = tmp_path_factory.mktemp("ablated")
    study = library.import_study(small_source, folder / "study").folder
    rows = [row | {"label": NAMES[row["label"]]} for row in rows_of(study / "cohort.csv")]
    write_rows(study / "cohort.csv", rows)
    comparison = library.ablate(study, folder / "runs", only=["mean for level 2"], **OPTIONS)
    write_rows(study / "cohort.csv", [rows[0] | {"label": NAMES["bright"]}, *rows[1:-1]])
    return comparison, library.train(study, folder / "edited", **OPTIONS)


def test_ablations_are_compared_on_the_same_cases(ablated):
    comparison, aucs = ablated[0], []
    for name in ("whole", "mean-for-level-2"):
        rows = rows_of(comparison.folder.parent / name / "predictions.csv")
        aucs.append(
            metrics.roc_auc_score([r["label"] == "<b>x</b>" for r in rows], [float(r["p_<b>x</b>"]) for r in rows])
        )
        assert comparison.metrics[name]["auc"].value == pytest.approx(aucs[-1])
    assert comparison.differences["mean-for-level-2"]["auc"].value == pytest.approx(aucs[1] - aucs[0])
    assert "level2=mean" in comparison.report.read_text("utf-8") and comparison.chosen_auc


def test_what_cannot_be_compared_or_ablated_is_named(ablated, small_run, small_study, tmp_path):
    whole, edited = ablated[0].folder.parent / "whole", ablated[1].folder
    for runs, out, words in [
        ([whole, edited], tmp_path / "out", "different labels to 000"),
        ([whole, small_run.folder], tmp_path / "out", "different classes"),
        ([whole, small_study], tmp_path / "out", "holds no results"),
        ([whole, whole], tmp_path / "out", "nothing to compare"),
        ([whole, edited], whole, "did not write"),
    ]:
        with pytest.raises(InputError, match=words):
            library.compare(runs, out)
    with pytest.raises(InputError, match=r"no ablation typo.*order-NCH.*resnet18"):
        library.ablate(small_study, tmp_path / "runs", only=["typo"])


def test_compare_and_audit_need_no_torch(ablated, small_study, tmp_path):
    runs = [ablated[0].folder.parent / name for name in ("whole", "mean-for-level-2")]
    script = (
        "import sys; from TumorTransformerLib.cli.main import app;"
        "app(['audit', sys.argv[1]], standalone_mode=False); app(['compare', *sys.argv[2:]], standalone_mode=False);"
        "assert 'torch' not in sys.modules"
    )
    done = python("-c", script, small_study, *runs, "--out", tmp_path / "out")
    assert "Audit, small class" in done.stdout and ablated[0].verdict in done.stdout and not done.returncode, (
        done.stderr
    )


def test_edits_after_predictions_are_logged_with_the_result_from_before(ablated):
    comparison, run = ablated
    assert [(row["Case"], row["Change"]) for row in rows_of(run.folder / "tables/edits.csv")] == [
        ("000", "label changed from '<b>x</b>' to '=1+1'"),
        ("007", "excluded"),
    ]
    before = json.loads((run.folder / "metrics.json").read_text())["before_edits"][0]
    assert (before["cases"], before["metrics"]["brier"]["value"]) == pytest.approx(
        (8, comparison.metrics["whole"]["brier"].value)
    )
    assert f"The AUC before that was {comparison.metrics['whole']['auc']}" in run.verdict


def test_a_mark_moved_after_one_case_was_shown_is_logged_and_other_edits_are_not(small_run, small_study, tmp_path):
    library.predict(small_run.model, small_study, tmp_path / "out", cases=["003"])
    assert read_results(tmp_path / "out")["003"].remarks.startswith("The model cannot decide between bright, dim.")
    point = {"mask": "", "x": 14, "y": -16, "z": 33}
    rows = rows_of(small_study / "cohort.csv")
    write_rows(small_study / "cohort.csv", [row | (point if row["case"] in ("003", "004") else {}) for row in rows])
    assert [(e.case, e.change) for e in library.audit(small_study, folds=2).edits] == [("003", "lesion mark changed")]


def test_names_stay_text_in_every_file(ablated):
    run = ablated[1]
    assert "<b>x" not in run.report.read_text("utf-8") + (run.model / "MODEL_CARD.md").read_text("utf-8")
    tables = [path for folder in (run.folder, ablated[0].folder) for path in folder.rglob("*.csv")]
    assert not [
        cell for path in tables for row in rows_of(path) for cell in (*row, *row.values()) if cell.startswith("=")
    ]
    for name in ("precision-recall", "decision", "confusion"):
        texts = {text.strip() for text in ElementTree.parse(run.folder / f"figures/{name}.svg").getroot().itertext()}
        assert texts >= set(NAMES.values())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_opens_in_a_browser_with_no_request_and_no_error(ablated, tmp_path):
    """The page's policy forbids every request, and the browser logs any attempt as an error."""
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path}", "--enable-logging=stderr", "--dump-dom"]
    done = subprocess.run(
        ["chromium", *options, *offline, ablated[1].report.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    assert "default-src 'none'" in done.stdout and "CONSOLE" not in done.stderr
    assert "<th>&lt;b&gt;x&lt;/b&gt;</th>" in done.stdout and done.stdout.count('<img src="data:') == 8


def test_an_outside_test_keeps_out_whom_the_model_knows(small_run, small_source, small_study, tmp_path):
    source = tmp_path / "outside"
    labels = {"new0": "DIM", "new1": "bright", "new2": "DIM", "other": "cyst", "renamed": "dim", "rescaled": "dim"}
    for number, name in enumerate(list(labels)[:4]):
        write_case(source / name, 80 + number, ("T1", "T2"), lesion=1.5 + number % 2)
    shutil.copytree(small_source / "002", source / "renamed")
    for path in (small_source / "004").iterdir():
        volume = read_volume(path)
        save(source / "rescaled" / path.name, Volume(volume.voxels * 3, volume.grid))
    write_rows(source / "labels.csv", [{"case": name, "label": label} for name, label in labels.items()])
    study = library.import_study(source, tmp_path / "outside study").folder
    model = {path: path.read_bytes() for path in small_run.model.iterdir()}

    test = library.evaluate(small_run.model, study, tmp_path / "test", device="cpu")
    assert "trained on this patient" in problem_of(test, "renamed") and "near copy" in problem_of(test, "rescaled")
    assert "no class 'cyst'" in problem_of(test, "other")
    predicted = library.predict(small_run.model, study, tmp_path / "out", device="cpu").cases
    assert [each.seen for each in predicted] == [False] * 4 + [True] * 2
    rows = rows_of(test.folder / "predictions.csv")
    assert [row["label"] for row in rows] == ["dim", "bright", "dim"]
    assert [float(row["p_dim"]) for row in rows] == pytest.approx([each.probabilities["dim"] for each in predicted[:3]])
    assert model == {path: path.read_bytes() for path in small_run.model.iterdir()}
    with pytest.raises(InputError, match="No case is usable"):
        library.evaluate(small_run.model, small_study, tmp_path / "own")
    with pytest.raises(InputError, match="did not write"):
        library.evaluate(small_run.model, study, small_run.folder)


def test_views_share_an_answer_and_pretraining_makes_a_patient_known(tmp_path):
    rows = []
    for number in range(14):
        pixels = np.random.default_rng(number).integers(255, size=(16, 16), dtype=np.uint8)
        write_picture(path := tmp_path / f"{number}.png", pixels)
        label = "ab"[number // 2 % 2] * (number < 12)
        rows.append({"case": f"c{number:02}", "lesion": f"n{number // 2}", "label": label, "image": path})
    study = library.import_study(write_rows(tmp_path / "t.csv", rows), tmp_path / "study").folder
    settings = {"epochs": 1, "pretraining_epochs": 1, "prompt": "none"}
    run = library.train(study, tmp_path / "run", model="pg3d", **OPTIONS | {"settings": settings})
    held_out = [float(row["p_a"]) for row in rows_of(run.folder / "predictions.csv")]
    assert held_out[0] == held_out[1] != held_out[2]
    assert json.loads((run.folder / "metrics.json").read_text())["about"]["cases"] == 6
    view, unlabelled = library.predict(run.model, study, tmp_path / "out", cases=["c01", "c13"], device="cpu").cases
    assert view.probabilities["a"] == pytest.approx(held_out[1])
    assert unlabelled.seen and unlabelled.scored_by == "all folds" and "pretrained on" in unlabelled.warnings


def test_the_baseline_learns_and_its_map_lies_where_its_network_reads(small_study, tmp_path):
    settings = {"epochs": 10, "batch_size": 8, "slices": 1, "voxels": 16**3}
    run = library.train(small_study, tmp_path / "run", model="resnet18", **OPTIONS | {"settings": settings})
    assert json.loads((run.folder / "metrics.json").read_text())["uncalibrated"]["auc"]["value"] > 0.9
    library.predict(run.model, small_study, tmp_path / "out", cases=["001"], maps=True, device="cpu")
    shares = json.loads((tmp_path / "out/maps/001.json").read_text())
    assert sum(shares["sequences"].values()) == pytest.approx(1, abs=0.001)

    # What it learns from four cases lies anywhere, so it is given a head that looks for one planted spot.
    ensemble, prepared = library.load_model(run.model).ensemble, library.prepare(small_study, model="resnet18")
    network, blank = ensemble.network(0), torch.zeros(1, 3, *ensemble.model.crops.shape)
    network.load_pretrained(ensemble.model.recipe.network.encoder)
    inputs, (rows, columns) = ensemble.inputs(prepared, prepared.cases[0]), blank.shape[3:]
    for lower, right in ((0, 1), (1, 0), (1, 1), (0, 0)):
        spotted, row, column = blank.clone(), rows * (1 + 4 * lower) // 8, columns * (1 + 4 * right) // 8
        spotted[..., row : row + rows // 4, column : column + columns // 4] = 3
        with_spot, without = (network.encoder(network.slices(crops[:, :-1])[0]) for crops in (spotted, blank))
        network.head.weight.copy_(torch.cat([with_spot - without, without - with_spot]))
        evidence = ensemble.maps(replace(inputs, crops=spotted), [0]).evidence[0]
        _, j, i = np.unravel_index(evidence.argmax(), evidence.shape)
        assert (2 * j // rows, 2 * i // columns) == (lower, right)
