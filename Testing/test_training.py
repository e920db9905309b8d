import json
import shutil
import subprocess
import sys
import time

import pytest
import torch
from filelock import FileLock

import TumorTransformerLib as library
from TumorTransformerLib import InputError, Step
from TumorTransformerLib.learning import devices, trainer
from TumorTransformerLib.learning.radioformer.recipes import RECIPES
from TumorTransformerLib.models.pretrained import read_tensors
from TumorTransformerLib.models.weight_files import WEIGHTS_VARIABLE, locate_weights

from .helpers import ROOT, TINY, problem_of, python, rows_of, write_rows


def train(study, run, **changes):
    return library.train(study, run, **{"recipe": "quick", "folds": 2, "device": "cpu", "settings": TINY} | changes)


def results(folder):
    return [
        (folder / name).read_bytes()
        for name in ("predictions.csv", "model/fold-1.safetensors", "model/fold-2.safetensors")
    ]


def edit_cohort(study, change):
    write_rows(study / "cohort.csv", [row | change(int(row["case"])) for row in rows_of(study / "cohort.csv")])


def test_a_run_holds_the_promised_files(small_run):
    rows = rows_of(small_run.folder / "predictions.csv")
    assert list(rows[0]) == [
        "case",
        "patient",
        "label",
        "fold",
        "predicted",
        "p_bright",
        "p_dim",
        "prediction_set",
        "unlike_training",
    ]
    assert [row["case"] for row in rows] == [f"{number:03}" for number in range(8)]
    assert all(float(row["p_bright"]) + float(row["p_dim"]) == pytest.approx(1) for row in rows)
    metrics = json.loads((small_run.folder / "metrics.json").read_text())
    assert all(list(metrics[name]) == ["value", "low", "high"] for name in ("auc", "f1", "kappa", "accuracy"))
    assert metrics["measurements"]["auc"]["value"] == 1  # the classes differ in brightness
    assert "counted as a patient of their own" in small_run.report.read_text("utf-8")


def test_a_seed_repeats_exactly_in_any_row_order_and_another_does_not(small_run, small_study, tmp_path):
    write_rows(small_study / "cohort.csv", rows_of(small_study / "cohort.csv")[::-1])
    assert results(train(small_study, tmp_path / "same").folder) == results(small_run.folder)
    assert results(train(small_study, tmp_path / "other", seed=1).folder)[0] != results(small_run.folder)[0]


def test_a_held_out_case_cannot_steer_its_fold(small_study, tmp_path):
    edit_cohort(small_study, lambda number: {"fold": number // 4})
    first = train(small_study, tmp_path / "first")
    edit_cohort(small_study, lambda number: {"label": "bright"} if number == 0 else {})
    second = train(small_study, tmp_path / "second")
    for part in ("predictions.csv", "parts/measurements.csv"):
        before, after = ([row["p_dim"] for row in rows_of(run.folder / part)] for run in (first, second))
        assert before[:4] == after[:4] and before[4:] != after[4:]


@pytest.mark.parametrize("recipe", ["quick", "full"])
def test_an_interrupted_run_resumes_to_the_same_bytes(small_study, tmp_path, monkeypatch, recipe):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    options = {"recipe": recipe, "settings": TINY | {"epochs": 3, "batch_size": 4}}
    steps = []

    def stop_in_second_fold(event):
        if isinstance(event, Step) and event.stage == "Training" and event.done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(small_study, tmp_path / "broken", listener=stop_in_second_fold, **options)
    (tmp_path / "broken/checkpoints/.partial-0.safetensors").write_bytes(b"killed while saving")
    train(small_study, tmp_path / "broken", listener=steps.append, **options)
    trained = [step for step in steps if isinstance(step, Step) and step.stage == "Training" and step.done]
    assert [step.done for step in trained] == [5, 6] and trained[0].seconds_left > 0
    assert results(tmp_path / "broken") == results(train(small_study, tmp_path / "whole", **options).folder)


def test_a_killed_command_resumes_to_the_same_bytes(small_study, tmp_path):
    settings = TINY | {"epochs": 80}
    arguments = ["train", small_study, tmp_path / "run", "--recipe=quick", "--folds=2", "--device=cpu"]
    arguments += [f"--set={name}={value}" for name, value in settings.items()]
    with subprocess.Popen([sys.executable, "-m", "TumorTransformerLib.cli", *map(str, arguments)], cwd=ROOT) as process:
        while process.poll() is None and not (tmp_path / "run/model/fold-1.safetensors").exists():
            time.sleep(0.01)
        process.kill()
    assert (tmp_path / "run/model/fold-1.safetensors").exists() and not (tmp_path / "run/predictions.csv").exists()
    for name in ("run", "whole"):
        train(small_study, tmp_path / name, settings=settings)
    assert results(tmp_path / "run") == results(tmp_path / "whole")


def test_a_run_is_never_mixed_with_other_settings_data_or_files(small_run, small_study, tmp_path):
    run = shutil.copytree(small_run.folder, tmp_path / "run")
    with pytest.raises(InputError, match="seed was 0"):
        train(small_study, run, seed=1)
    with FileLock(run / ".lock"), pytest.raises(InputError, match="Another job"):
        train(small_study, run)
    with pytest.raises(InputError, match="holds other files"):
        train(small_study, small_study)
    edit_cohort(small_study, lambda number: {"label": "bright"} if number == 0 else {})
    with pytest.raises(InputError, match="other scans, marks, labels"):
        train(small_study, run)
    assert results(run) == results(small_run.folder)


@pytest.mark.parametrize("given", ["crops", "study"])
def test_prepared_crops_train_without_scans_or_simpleitk(small_source, small_run, tmp_path, given):
    source = shutil.copytree(small_source, tmp_path / "private place")
    folder = library.prepare(library.import_study(source, tmp_path / "study").folder).folder
    assert not any(b"private place" in path.read_bytes() for path in folder.rglob("*.*"))
    shutil.rmtree(source)
    moved = shutil.move(folder if given == "crops" else tmp_path / "study", tmp_path / "cluster")
    script = (
        "import sys; sys.modules.update(SimpleITK=None, nibabel=None, pydicom=None); import TumorTransformerLib as t;"
        f"t.train(*sys.argv[1:], recipe='quick', folds=2, device='cpu', settings={TINY})"
    )
    done = python("-c", script, moved, tmp_path / "run")
    assert done.returncode == 0, done.stderr
    assert results(tmp_path / "run") == results(small_run.folder)


def test_a_cohort_too_large_for_memory_trains_to_the_same_result(small_run, small_study, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_RESIDENT_BYTES_IN_RAM", 0)
    assert results(train(small_study, tmp_path / "run").folder) == results(small_run.folder)


def test_the_papers_recipe_sets_aside_a_case_that_ours_keeps(small_study, tmp_path):
    edit_cohort(small_study, lambda number: {"T2": ""} if number == 0 else {"label": ""} if number == 1 else {})
    paper = train(small_study, tmp_path / "paper", recipe="paper", settings={"epochs": 1, "encoder_depth": 1})
    assert "lacks T2" in problem_of(paper, "000") and "no label" in problem_of(paper, "001")
    assert len(rows_of(paper.folder / "predictions.csv")) == 6
    assert paper.metrics == paper.network
    assert len(library.predict(paper.model, small_study, tmp_path / "out", maps=True).cases) == 7
    assert len(rows_of(train(small_study, tmp_path / "quick").folder / "predictions.csv")) == 7


def test_a_test_split_three_classes_and_awkward_names(small_study, tmp_path):
    names = ["<b>x</b>", "=1+1", "$\\a$"]
    edit_cohort(small_study, lambda number: {"label": names[number % 3], "split": "Test" if number > 5 else "train"})
    run = train(small_study, tmp_path / "run")
    rows = rows_of(run.folder / "predictions.csv")
    assert [(row["case"], row["fold"], row["label"]) for row in rows] == [
        ("006", "test", names[0]),
        ("007", "test", "'=1+1"),
    ]
    page = run.report.read_text("utf-8")
    assert (
        "&lt;b&gt;x" in page and "<b>x" not in page and "http" not in page.replace("http-equiv", "").split("base64")[0]
    )
    predicted = library.predict(run.model, small_study, tmp_path / "out", maps=True, device="cpu").cases[6]
    assert predicted.scored_by == "all folds"
    assert predicted.probabilities[names[0]] == pytest.approx(float(rows[0][f"p_{names[0]}"]))
    assert len(list((tmp_path / "out/maps/classes").iterdir())) == 3


def test_a_single_model_never_scores_its_training_patients(small_study, tmp_path):
    edit_cohort(small_study, lambda number: {"split": ("train", "train", "val", "test")[number // 2]})
    run = train(small_study, tmp_path / "run", folds=1)
    assert [row["case"] for row in rows_of(run.folder / "predictions.csv")] == ["006", "007"]
    result = library.predict(run.model, small_study, tmp_path / "out")
    assert [case.scored_by for case in result.cases] == ["fold val", "fold val", "all folds", "all folds"]
    assert "no fold that held that patient out" in problem_of(result, "003")


def test_repeating_a_run_of_format_1_leaves_it_uncalibrated(small_run, small_study, tmp_path):
    path = shutil.copytree(small_run.folder, tmp_path / "run") / "model/model.json"
    content = json.loads(path.read_text())
    path.write_text(
        old := json.dumps(dict(list(content.items())[: list(content).index("pretrained_on")]) | {"format": 1})
    )
    train(small_study, tmp_path / "run")
    given, raw = (
        rows_of(each) for each in (tmp_path / "run/predictions.csv", small_run.folder / "parts/uncalibrated.csv")
    )
    assert path.read_text() == old and [row["p_dim"] for row in given] == [row["p_dim"] for row in raw]


def test_the_report_names_a_case_that_was_set_aside_but_not_its_files(small_study, tmp_path):
    edit_cohort(small_study, lambda number: {"T2": "Surname/gone.nii"} if number == 0 else {})
    run = train(small_study, tmp_path / "run")
    assert "Surname" in problem_of(run, "000")
    assert "<td>000</td><td>set aside" in run.report.read_text("utf-8") and b"Surname" not in run.report.read_bytes()


def test_bf16_is_not_emulated(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert devices.choose_compute("cpu", "auto", print).dtype == torch.float32


def test_missing_weights_are_named_and_local_ones_suffice(small_run, small_study, tmp_path, monkeypatch):
    name = RECIPES["quick"].network.encoder
    cached = locate_weights(name)

    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setenv(WEIGHTS_VARIABLE, str(tmp_path))
    with pytest.raises(InputError, match=f"{name} are not on this machine.*{WEIGHTS_VARIABLE}"):
        train(small_study, tmp_path / "run")
    assert len(library.predict(small_run.model, small_study, tmp_path / "out").cases) == 8
    shutil.copy(cached, tmp_path / f"{name}.safetensors")
    assert results(train(small_study, tmp_path / "run").folder) == results(small_run.folder)
    stored = read_tensors(small_run.model / "encoder.safetensors")["vit.blocks.0.attn.qkv.weight"]
    assert torch.equal(stored, read_tensors(cached)["blocks.0.attn.qkv.weight"])


def test_the_papers_schedule_is_the_published_one():
    schedule = RECIPES["paper"].schedule
    rates = [schedule.learning_rate * trainer.rate_share(schedule, epoch / 300) for epoch in (1, 5, 152.5, 300)]
    assert rates == pytest.approx([2e-5, 1e-4, 5.5e-5, 1e-5])
    assert (trainer.epoch_count(schedule, 316), trainer.steps_per_epoch(schedule, 316)) == (300, 79)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"epoch": 3}, "no setting epoch"), ({"order": "CCH"}, "order cannot be"), ({"epochs": "0"}, "from 1 to")],
)
def test_a_wrong_setting_is_named(settings, words):
    with pytest.raises(InputError, match=words):
        RECIPES["quick"].with_settings(settings)
