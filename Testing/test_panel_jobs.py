"""Workers: cancelled, cut short, crashed and broken."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from .helpers import ROOT, TINY, rows_of
from .host import open_desk

TINY_TEXT = " ".join(f"{name}={value}" for name, value in TINY.items())


def is_alive(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(")")[2].split()[0] != "Z"


def test_cancel_ends_the_children_and_a_run_resumes_after_slicer_closes(tmp_path, small_study):
    with open_desk(tmp_path) as desk:
        desk.open_study(small_study)
        train = desk.window.open("Train")
        train.folds.value, train.settings.text = 3, f"{TINY_TEXT} epochs=100"
        desk.click(train.start)
        run = small_study / "runs/1 radioformer"
        desk.wait(lambda: (run / "model/fold-1.safetensors").exists() and train.curves.losses)
        line, pid = desk.window.jobLines[1], desk.session.cohort.pid
        assert "fold" in line.text.text and 0 < line.bar.value < line.bar.maximum
        desk.click(line.cancel)
        desk.wait(lambda: not is_alive(pid), seconds=10)
        assert train.start.text == "Resume" and not (run / "report.html").exists()
        finished = (run / "model/fold-1.safetensors").stat().st_mtime_ns
        pids = [worker.pid for worker in desk.session.workers if worker.pid]
    assert pids and desk.wait(lambda: not any(map(is_alive, pids)), seconds=10)

    with open_desk(tmp_path) as desk:
        train = desk.window.open("Train")
        desk.wait(lambda: "will take about" in train.estimate.text)
        desk.click(train.start)
        desk.wait(lambda: len(desk.session.predictions.results) == 8)
        assert (run / "model/fold-1.safetensors").stat().st_mtime_ns == finished and "AUC" in train.summary.text
        held_out = {row["case"]: row["predicted"] for row in rows_of(run / "predictions.csv")}
        assert {entry.case: entry.predicted for entry in desk.session.entries} == held_out
        desk.click(train.report)
        assert desk.opened == [run / "report.html"]


def test_a_worker_ends_with_its_children_when_slicer_crashes(tmp_path):
    script = (
        "import subprocess, sys, pathlib; from TumorTransformerLib.cli import worker; import os; os.setpgid(0, 0);"
        "print(subprocess.Popen(['sleep', '300'], stdout=subprocess.DEVNULL).pid, flush=True);"
        "worker.main(pathlib.Path(sys.argv[1]))"
    )
    if sys.platform != "linux":
        pytest.skip("looks at /proc")
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], input=b"", capture_output=True, cwd=ROOT, timeout=60, check=False
    )
    assert not is_alive(int(done.stdout.split()[0])) and not tmp_path.exists()


def test_with_torch_broken_the_module_says_so_and_still_shows_cases(tmp_path, small_study, monkeypatch):
    (tmp_path / "torch.py").write_text("raise OSError('libtorch.so is damaged')")
    (tmp_path / "pip.py").write_text(
        "import json, pathlib, sys; here = pathlib.Path(__file__).parent; (here / 'torch.py').unlink();"
        "(here / 'asked.json').write_text(json.dumps([sys.argv, pathlib.Path(sys.argv[-1]).read_text()]))"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with open_desk(tmp_path) as desk:
        setup = desk.wait(lambda: desk.window.panel.title == "Setup" and desk.window.panel)
        assert "libtorch.so is damaged" in setup.status.text
        desk.open_study(small_study)
        assert desk.session.view
        desk.window.open("Setup").python.choose(str(tmp_path / "no such python"))
        desk.wait(lambda: "could not be started" in setup.status.text)
        setup.python.edit.clear()
        desk.press("Return", setup.python.edit)
        desk.click(setup.install)
        desk.wait(lambda: setup.isReady)
    arguments, pins = json.loads((tmp_path / "asked.json").read_text())
    assert "install" in arguments and any(each.startswith("torch>") for each in arguments)
    assert f"numpy=={np.__version__}\n" in pins and "simpleitk==" in pins and "torch" not in pins
