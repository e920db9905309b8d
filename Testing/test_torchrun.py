"""Two processes on loopback, each a node of its own, against one."""

import shutil
import subprocess
import sys

import pytest

import TumorTransformerLib as library
from TumorTransformerLib.jobs.preparing import prepare_for_training
from TumorTransformerLib.learning.recipes import recipe_named
from TumorTransformerLib.learning.runs import read_losses
from TumorTransformerLib.learning.team import Team
from TumorTransformerLib.progress import silent

from .helpers import ROOT, TINY
from .one_node_slurm import free_port
from .small_methods import WAYS, network_probabilities, options_of, write_studies

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="clusters run Linux")
EVERY_WAY = """
import os, sys
import TumorTransformerLib as library
from Testing.small_methods import WAYS, options_of

for way in WAYS:
    options = options_of(way)
    run = library.train_together(f"{sys.argv[1]}/{way}", f"{sys.argv[1]}/run/{way}", device="cpu", **options)
    assert (run is None) == (os.environ["RANK"] == "1")
"""


def two_nodes(*arguments):
    """The outputs, once both have ended. `{node}` in an argument is the node's number."""
    port, nodes = free_port(), []
    for node in range(2):
        torchrun = ["-m", "torch.distributed.run", "--nnodes=2", f"--node-rank={node}", "--master-addr=127.0.0.1"]
        command = [
            sys.executable,
            *torchrun,
            f"--master-port={port}",
            *(str(a).replace("{node}", str(node)) for a in arguments),
        ]
        nodes.append(subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
    try:
        return [(node.communicate(timeout=200)[0], node.returncode) for node in nodes]
    finally:
        for node in nodes:
            node.terminate()


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def test_two_nodes_without_a_shared_disk_learn_what_one_process_does(tmp_path):
    studies = write_studies(tmp_path)
    for way in WAYS:
        study, options = studies[way.split()[0]], options_of(way)
        crops = prepare_for_training(
            study, recipe_named(*way.split()).with_settings(options["settings"]), silent
        ).folder
        for place in ("alone", "node 0", "node 1"):
            shutil.copytree(crops, tmp_path / place / way)
    for output, status in two_nodes("--no-python", sys.executable, "-c", EVERY_WAY, tmp_path / "node {node}"):
        assert status == 0, output
    assert not (tmp_path / "node 1/run").exists() and list(tmp_path.glob("node 0/pg3d quick/pretrained/*.safetensors"))
    for way in WAYS:
        alone = library.train(tmp_path / "alone" / way, tmp_path / "alone/run" / way, device="cpu", **options_of(way))
        together = tmp_path / "node 0/run" / way
        assert read_losses(together)[0] == pytest.approx(read_losses(alone.folder)[0], rel=1e-4), way
        assert network_probabilities(together) == pytest.approx(network_probabilities(alone.folder), abs=1e-5), way


def test_a_node_with_other_options_stops_both_with_a_reason(small_study, tmp_path):
    arguments = ["train", small_study, tmp_path / "run", "--folds=2", "--device=cpu", "--seed={node}"]
    settings = [f"--set={name}={value}" for name, value in TINY.items()]
    (first, status), (second, _) = two_nodes("-m", "TumorTransformerLib.cli", *arguments, *settings)
    assert status and "Error: Another process of this training has stopped" in first
    assert "Error: Process 1 has other crops, labels or options than the first" in second
    assert not list(tmp_path.glob("run/model/fold-*"))


@pytest.mark.parametrize(("batch_size", "processes"), [(4, 4), (16, 3), (5, 2), (32, 7)])
def test_a_team_shares_out_every_case_once_and_evenly(batch_size, processes):
    shares = [Team(rank, processes).rows(batch_size) for rank in range(processes)]
    assert [row for share in shares for row in share] == list(range(batch_size))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
