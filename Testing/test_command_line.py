import ast

import pytest

import TumorTransformerLib as library

from .helpers import ROOT, TINY, command, python, rows_of, write_case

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


def test_jobs_without_a_network_need_no_torch(small_source, tmp_path):
    script = (
        "import sys; import TumorTransformerLib as t, TumorTransformerLib.cli.main; t.register;"
        "t.prepare(t.import_study(*sys.argv[1:]).folder); assert 'torch' not in sys.modules"
    )
    assert python("-c", script, small_source, tmp_path / "study").returncode == 0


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
