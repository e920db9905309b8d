"""`weights` and `doctor`. `installs.py` tests the wheel itself."""

import getpass
import platform
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.files import write_bytes
from TumorTransformerLib.jobs import checking
from TumorTransformerLib.jobs.gathering import weights_by_use
from TumorTransformerLib.learning.names import MODEL_TITLES
from TumorTransformerLib.models.weight_files import WEIGHTS_VARIABLE, locate_weights, weights_at_hand

from .helpers import ROOT, command, python
from .host import open_desk

NAMES = {name for model in MODEL_TITLES for name in weights_by_use(model)}
RESNET = "resnet18.a1_in1k"


@pytest.fixture(autouse=True)
def no_compiler(monkeypatch):
    """A first compilation would take longer than all these tests."""
    monkeypatch.setattr("TumorTransformerLib.learning.compiling.compiler_fault", lambda _: "/home/ann/bin/g++ failed")


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """A machine with no weights, whose hub serves a tiny file for any name. Holds the names that were asked for."""
    asked = []

    def download(repository, _):
        asked.append(name := repository.removeprefix("timm/"))
        save_file({name: np.ones(100)}, tmp_path / "download")
        return tmp_path / "download"

    monkeypatch.delenv(WEIGHTS_VARIABLE, raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return asked


def test_gathered_weights_are_found_once_installed_and_the_folder_is_gone(downloads, tmp_path):
    paths = library.gather_weights(stick := tmp_path / "stick")
    assert sorted(downloads) == sorted(NAMES) and not any(map(weights_at_hand, NAMES))
    contents = {path.stem: path.read_bytes() for path in paths}
    (stick / f"._{RESNET}.safetensors").write_bytes(b"left by macOS")
    library.install_weights(stick)
    stick.rename(tmp_path / "unplugged")
    assert {name: locate_weights(name).read_bytes() for name in NAMES} == contents and len(downloads) == len(NAMES)


def test_every_encoder_that_the_source_names_is_gathered():
    import timm

    source = "".join(path.read_text("utf-8") for path in (ROOT / "TumorTransformerLib").rglob("*.py"))
    assert {name for name in timm.list_pretrained() if f'"{name}"' in source} == NAMES


def test_a_file_cut_short_is_gathered_again_and_never_installed(downloads, tmp_path, monkeypatch):
    (path,) = library.gather_weights(stick := tmp_path / "stick", models=["resnet18"])
    whole = path.read_bytes()
    library.gather_weights(stick, models=["resnet18"])
    assert downloads == [RESNET]
    path.write_bytes(whole[:-1])
    with pytest.raises(InputError, match="cut short"):
        library.install_weights(stick)
    assert weights_at_hand(RESNET) is None
    with monkeypatch.context() as patch:
        patch.setenv(WEIGHTS_VARIABLE, str(stick))
        assert [fault.package for fault in library.doctor(timed=False).faults] == [RESNET]
    library.gather_weights(stick, models=["resnet18"])
    assert path.read_bytes() == whole
    with pytest.raises(InputError, match="holds no weights"):
        library.install_weights(tmp_path)


def test_the_doctor_downloads_nothing_and_names_nobody(downloads):
    diagnosis = library.doctor()
    text = str(diagnosis)
    assert not downloads and not diagnosis.faults and "resnet18 (quick, full, paper): to be downloaded" in text
    assert "GFLOP/s" in text and "can be timed once the weights" in text
    assert "without torch.compile: .../g++ failed" in text
    assert not {getpass.getuser(), platform.node()} & set(text.split()) and str(Path.home()) not in text


def test_the_doctor_rehearses_a_training():
    locate_weights(next(iter(weights_by_use("radioformer"))))
    assert "to train radioformer in five folds" in str(library.doctor())


def test_with_packages_broken_the_doctor_blames_only_those_and_weights_still_runs(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise OSError('/home/Ann Example/lib/libtorch.so: file too short')")
    (tmp_path / "SimpleITK.py").write_text("import absent_library")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = command("doctor")
    assert done.returncode == 1 and "Traceback" not in done.stderr and "Ann" not in done.stdout
    assert "logical cores" in done.stdout and "radioformer (quick" in done.stdout
    assert done.stdout.split("\n\n")[1].splitlines() == [
        "SimpleITK cannot be loaded (No module named 'absent_library'). "
        "Run: python -m pip uninstall SimpleITK, then: python -m pip install SimpleITK",
        "torch cannot be loaded (.../libtorch.so: file too short). "
        "Run: python -m pip uninstall torch torchvision, then: python -m pip install torch torchvision",
    ]
    assert command("weights", tmp_path / "stick", "--model", "resnet18").returncode == 0
    assert (tmp_path / f"stick/{RESNET}.safetensors").read_bytes() == locate_weights(RESNET).read_bytes()


def test_missing_and_outdated_packages_are_named_and_the_hardware_is_still_described(monkeypatch):
    real, changed = checking.installed_version, {"SimpleITK": None, "timm": "0.9.16"}
    monkeypatch.setattr(checking, "installed_version", lambda name: changed.get(name, real(name)))
    diagnosis = library.doctor(timed=False)
    missing, outdated = diagnosis.faults
    assert (missing.problem, missing.remedy) == ("SimpleITK is not installed.", "Run: python -m pip install SimpleITK")
    assert "timm is at 0.9.16" in outdated.problem and '"timm>=' in outdated.remedy and "auto" in diagnosis.findings


def test_the_check_runs_with_no_package_at_all():
    done = python("-S", "-c", "from TumorTransformerLib import doctor; print(doctor())")
    assert "packaging is not installed." in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (r'Error loading "C:\Users\Ann Example\torch\c10.dll" or its', 'Error loading ".../c10.dll" or its'),
        (r"No such file: 'C:\\Users\\Ann\\a.dll'", "No such file: '.../a.dll'"),
        ("from 'numpy' (/home/ann/numpy/__init__.py)", "from 'numpy' (.../__init__.py)"),
        ("300 GFLOP/s; see https://pytorch.org/get-started/locally/", None),
    ],
)
def test_folders_are_left_out(text, shown):
    assert checking.without_folders(text) == (shown or text)


def test_a_write_waits_for_a_file_that_is_held_for_a_moment_as_on_windows(tmp_path, monkeypatch):
    refusals, replace = [PermissionError] * 2, Path.replace

    def held(scratch, path):
        if refusals:
            raise refusals.pop()
        return replace(scratch, path)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr("time.sleep", lambda _: None)
    write_bytes(tmp_path / "cohort.csv", b"first")
    refusals += [PermissionError] * 100
    with pytest.raises(PermissionError, match=r"cohort\.csv is open in another program"):
        write_bytes(tmp_path / "cohort.csv", b"second")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"first"]


def test_the_setup_tab_gathers_and_installs_weights(tmp_path, monkeypatch):
    (source := tmp_path / "source").mkdir()
    for name in NAMES:
        save_file({name: np.ones(100)}, source / f"{name}.safetensors")
    monkeypatch.setenv(WEIGHTS_VARIABLE, str(source))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    with open_desk(tmp_path) as desk:
        setup = desk.window.open("Setup")
        for button in (setup.gather, setup.takeIn):
            desk.click(button, tmp_path / "stick")
            desk.wait(lambda: not desk.session.cohort.current)
        assert desk.session.message.text.startswith(f"{len(NAMES)} files")
    assert {path.stem for path in (tmp_path / "assets/tumor-transformer").iterdir()} == NAMES
