"""Folds, seeds and ablations trained by other processes: on this machine's devices, and on a real Slurm."""

import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import TumorTransformerLib as library
from TumorTransformerLib import InputError, Step
from TumorTransformerLib.learning.team import ALONE

from .helpers import TINY, rows_of
from .host import open_desk
from .one_node_slurm import CORES, one_node_slurm, slurm, wait_for
from .small_methods import network_probabilities

OPTIONS = {"recipe": "quick", "folds": 2, "settings": TINY}
NO_GPU = {"gpus": 0, "cpus-per-task": 1}


def same_model(first, second):
    return network_probabilities(first.folder) == pytest.approx(network_probabilities(second.folder), abs=1e-4)


def test_seeds_spread_over_two_devices_equal_those_trained_here(small_study, small_run, tmp_path):
    events = []
    result = library.repeat(small_study, tmp_path / "out", seeds=2, device="cpu,cpu", listener=events.append, **OPTIONS)
    assert same_model(result.runs[0], small_run) and not same_model(result.runs[1], small_run)
    steps = [event for event in events if isinstance(event, Step) and event.stage == "Training"]
    assert {step.total for step in steps} == {100} and steps[0].detail == "2 running" and steps[-1].done == 100
    aucs = [run.metrics["auc"].value for run in result.runs]
    expected = {"0": aucs[0], "1": aucs[1], "mean": sum(aucs) / 2, "standard deviation": statistics.stdev(aucs)}
    assert {row["seed"]: float(row["auc"]) for row in rows_of(result.table)} == pytest.approx(expected)
    assert not list(tmp_path.glob("out/*/workers"))


def test_a_workers_error_is_told_in_its_own_words_and_the_run_resumes(small_study, small_run, tmp_path):
    with pytest.raises(InputError, match=r"Fold 2 of .* stopped\. The device cuda:99 cannot be used"):
        library.train(small_study, tmp_path / "run", device="cpu,cuda:99", **OPTIONS)
    assert same_model(library.train(small_study, tmp_path / "run", device="cpu", **OPTIONS), small_run)


def test_a_job_waits_for_what_another_is_making_and_does_not_make_it_again(tmp_path):
    path, waiting = tmp_path / "fold-1.safetensors", Event()

    def second():
        with ALONE.making(path, tmp_path, lambda _: waiting.set()) as is_needed:
            return is_needed

    with ThreadPoolExecutor(1) as pool, ALONE.making(path, tmp_path, print) as is_needed:
        later = pool.submit(second)
        assert is_needed and waiting.wait(10) and not later.done()
        path.touch()
    assert later.result() is False


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {"time": "240", "cpus-per-task": "4", "mem": "16G", "gpus-per-node": "1"}),
        ({"GPUS": 0, "--mem_per_cpu": "2G", "time": 30}, {"time": "30", "cpus-per-task": "4", "mem-per-cpu": "2G"}),
        ({"gres": "gpu:a100:1"}, {"time": "240", "cpus-per-task": "4", "mem": "16G", "gres": "gpu:a100:1"}),
        ({"comment": "a\ntouch b"}, "no option of sbatch"),
        ({"a\ntouch b": "c"}, "no option of sbatch"),
        ({"time": "4:00:00"}, "of minutes"),
        ({"nodes": 2}, "one task on one node"),
    ],
)
def test_sbatchs_options(given, expected):
    pytest.importorskip("submitit")
    from TumorTransformerLib.jobs.spreading.slurm import sbatch_options

    if isinstance(expected, dict):
        assert sbatch_options(given) == expected
    else:
        with pytest.raises(InputError, match=expected):
            sbatch_options(given)


@pytest.fixture(scope="module")
def cluster():
    with one_node_slurm(), pytest.MonkeyPatch.context() as patch:
        from TumorTransformerLib.jobs.spreading.slurm import Slurm

        patch.setattr(Slurm, "seconds_between_looks", 0.2)
        yield


def test_slurm_says_why_it_refuses_a_job(cluster, small_study, tmp_path):
    with pytest.raises(InputError, match=r"Slurm refused the job.*[Ii]nvalid partition"):
        library.train(small_study, tmp_path / "run", slurm=NO_GPU | {"partition": "none"}, **OPTIONS)


def test_moved_crops_train_on_slurm_through_a_break_and_a_pre_emption(cluster, small_study, small_run, tmp_path):
    crops = shutil.copytree(library.prepare(small_study).folder, tmp_path / "the cluster's disk/crops")
    run, said = crops.parent / "run", []

    def leave(event):
        said.append(event)
        if isinstance(event, Step):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        library.train(crops, run, slurm=NO_GPU, listener=leave, **OPTIONS)
    jobs = said[-1].partition("scancel ")[2].split()
    wait_for(lambda: slurm("squeue", "--noheader", "--format=%T").split() == ["RUNNING"] * 2)
    slurm("sbatch", "--partition=urgent", f"--cpus-per-task={CORES}", "--output=/dev/null", "--wrap=true")
    wait_for(lambda: all("Restarts=1" in slurm("scontrol", "show", "job", job) for job in jobs))

    assert same_model(library.train(crops, run, slurm=NO_GPU, **OPTIONS), small_run)
    ours = slurm("squeue", "--noheader", "--states=all", "--partition=ordinary", "--format=%i:%T").split()
    assert sorted(ours) == [f"{job}:COMPLETED" for job in jobs]


def test_a_model_trained_on_crops_elsewhere_opens_in_slicer_and_knows_its_patients(small_study, tmp_path):
    crops = shutil.copytree(library.prepare(small_study).folder, tmp_path / "cluster/crops")
    run = library.train(crops, tmp_path / "cluster/run", device="cpu", **OPTIONS)
    there = rows_of(run.folder / "predictions.csv")[0]
    returned = shutil.move(run.model, tmp_path / "returned")
    shutil.rmtree(tmp_path / "cluster")
    with open_desk(tmp_path) as desk:
        desk.open_study(small_study)
        desk.click(desk.window.open("Predict").browse, returned)
        desk.wait(lambda: desk.session.predictions.maps)
        here = desk.session.predictions.current
    assert rows_of(here.folder / "predictions.csv")[0]["scored_by"] == f"fold {there['fold']}"
    assert here.probabilities["dim"] == pytest.approx(float(there["p_dim"]), abs=1e-4)
