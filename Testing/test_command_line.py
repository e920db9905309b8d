import ast
import json
import shutil

import pytest

import TumorTransformerLib as library
from TumorTransformerLib.reading.rounds import Round
from TumorTransformerLib.study.public.lld_mmri import CLASSES as LIVER_CLASSES

from .helpers import ROOT, TINY, command, python, rows_of, write_case, write_rows
from .scripted_readers import read

LAYERS = ["imaging", "study", "models", "learning", "evaluation", "reading", "export", "jobs", "cli"]


def test_the_commands_give_the_librarys_result(small_source, small_run, tmp_path):
    study, run, out = tmp_path / "study", tmp_path / "run", tmp_path / "out"
    settings = [f"--set={name}={value}" for name, value in TINY.items()]
    for arguments, words in [
        (["import", small_source, study, "--labels", small_source / "labels.csv"], "Cases: 8 (bright: 4, dim: 4)"),
        (["prepare", study], "8 already aligned"),
        (["train", study, run, "--folds", 2, "--device", "cpu", *settings], "Recipe quick (chosen automatically)"),
        (["predict", run / "model", study, out, "--maps", "--device", "cpu"], "8 are the model's training patients"),
    ]:
        done = command(*arguments)
        assert done.returncode == 0 and words in done.stdout + done.stderr, done.stderr
    expected = rows_of(small_run.folder / "predictions.csv")
    assert rows_of(run / "predictions.csv") == expected
    assert [row["p_dim"] for row in rows_of(out / "predictions.csv")] == [row["p_dim"] for row in expected]
    assert (out / "maps/007.nii.gz").is_file()


def test_a_job_that_cannot_be_done_says_why_without_a_traceback(tmp_path):
    (write_case(tmp_path / "in/a") / "T1.nii.gz").write_text("spoilt")
    for arguments, words in [
        (["import", tmp_path / "in", tmp_path / "study"], "No case is usable"),
        (["import", tmp_path / "nowhere", tmp_path / "study"], "does not exist"),
        (["prepare", tmp_path / "in"], "is not a study"),
        (["register", *[tmp_path / "in/a/mask.nii.gz"] * 2, tmp_path / "in/a/T1.nii.gz/out.tfm"], "Check the path"),
    ]:
        done = command(*arguments)
        assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr
    assert rows_of(tmp_path / "study/problems.csv")[0]["case"] == "a"


def test_commands_without_a_network_import_no_torch(small_source, small_run, tmp_path):
    study, round_, case = tmp_path / "study", tmp_path / "round", small_source / "000"
    ratings = write_rows(tmp_path / "ratings.csv", [{"case": n, "A": n % 2, "B": n // 2} for n in range(4)])
    liver = write_rows(tmp_path / "liver.csv", [{"case": "a", **{f"p_{name}": 1 / 7 for name in LIVER_CLASSES}}])
    before, after = (
        [
            ["--help"],
            ["train", "--help"],
            ["import", small_source, study],
            *([name, study] for name in ("reimport", "overview", "prepare")),
            ["prepare", study, "--model", "pg3d"],
            ["review", study, "000", "T2", "accept"],
            ["register", case / "T1.nii.gz", case / "T2.nii.gz", tmp_path / "moved.tfm"],
            ["audit", study, "--folds", 2],
            ["compare", small_run.folder, shutil.copytree(small_run.folder, tmp_path / "run"), "--out", tmp_path / "c"],
            ["agreement", ratings],
            ["submission", liver, tmp_path / "submission.json"],
            ["reading", "annotate", study, round_, "--readers", "A,B", "--no-boxes"],
        ],
        [
            *(["reading", name, round_] for name in ("status", "report")),
            ["reading", "merge", round_, round_ / "pack"],
            ["reading", "agreed", round_, tmp_path / "agreed"],
        ],
    )
    assert heavy_imports(before) == "[]"
    for reader in "AB":
        read(Round.open(round_), reader, answer=lambda *_: "3")
    assert heavy_imports(after) == "[]"


def heavy_imports(commands):
    script = (
        "import json, sys; from TumorTransformerLib.cli.main import app\n"
        "for words in json.loads(sys.argv[1]): app(words, standalone_mode=False)\n"
        "print(sorted({'torch', 'timm'} & set(sys.modules)))"
    )
    done = python("-c", script, json.dumps([[*map(str, words)] for words in commands]))
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def test_the_study_store_needs_only_what_slicer_bundles(small_study):
    absent = ("torch", "sklearn", "nibabel", "pydantic", "python_calamine", "safetensors", "matplotlib", "filelock")
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); import TumorTransformerLib as t;"
        "import TumorTransformerLib.imaging.crop_geometry; print(len(t.Study.open(sys.argv[1]).cases))"
    )
    assert python("-c", script, small_study).stdout.strip() == "8"


def test_a_package_imports_only_those_before_it():
    for path in (ROOT / "TumorTransformerLib").glob("*/**/*.py"):
        package = path.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                start = package[: len(package) - node.level + 1] if node.level else ()
                targets = [(*start, *(node.module or node.names[0].name).split("."))]
            else:
                targets = [tuple(name.name.split(".")) for name in node.names] if isinstance(node, ast.Import) else []
            for target in targets:
                assert target[0] not in ("slicer", "qt", "vtk", "ctk", "pickle"), path
                if target[0] == "TumorTransformerLib" and set(target[1:2]) & set(LAYERS):
                    assert LAYERS.index(target[1]) <= LAYERS.index(package[1]), (path, target)


@pytest.mark.parametrize("name", library.__all__)
def test_every_exported_name_loads(name):
    assert getattr(library, name).__name__ == name
