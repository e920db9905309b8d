"""Training and prediction on a GPU: a real one where there is one, and everywhere an imitation of its rules."""

import shutil

import pytest
import torch

import TumorTransformerLib as library
from TumorTransformerLib import InputError
from TumorTransformerLib.learning import compiling, devices, trainer
from TumorTransformerLib.models import chance
from TumorTransformerLib.models.slice_encoder import SliceEncoder

from .helpers import TINY
from .imitated_gpu import imitated_gpu
from .small_methods import WAYS, network_probabilities, options_of, write_studies

FULL = "radioformer full"
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    studies = write_studies(tmp_path_factory.mktemp("studies"))

    def trained(way, device="cpu", **changes):
        options = options_of(way) | changes
        return library.train(studies[options["model"]], tmp_path_factory.mktemp("run"), device=device, **options)

    trained.studies = studies
    return trained


@pytest.fixture(scope="module")
def plain(train):
    return network_probabilities(train(FULL).folder)


def scored_on_cpu(train, run, way, folder):
    """What the CPU, one case at a time, makes of the run's finished folds."""
    options = options_of(way)
    library.train(train.studies[options["model"]], shutil.copytree(run.folder, folder / "run"), device="cpu", **options)
    return network_probabilities(folder / "run")


@pytest.mark.parametrize("way", WAYS)
def test_every_method_keeps_cudas_rules_and_its_steps_never_wait(train, way, tmp_path, monkeypatch):
    step, waits = trainer.Trainer.step, []

    def watched(self, *arguments):
        gpu.waits.clear()
        loss = step(self, *arguments)
        waits.append(list(gpu.waits))
        return loss

    monkeypatch.setattr(trainer.Trainer, "step", watched)
    with imitated_gpu() as gpu:
        run = train(way, "cuda")
    # torchvision's box loss picks out the overlapping boxes by a mask.
    assert waits and (way == "birads paper" or not any(waits))
    assert network_probabilities(run.folder) == pytest.approx(scored_on_cpu(train, run, way, tmp_path), abs=1e-4)


def test_the_imitation_refuses_what_cuda_refuses_and_sees_waits():
    with imitated_gpu() as gpu:
        there, here = torch.ones(3, device="cuda"), torch.ones(3)
        for wrong in (lambda: there + here, there[:2].numpy, lambda: here[there.long()]):
            with pytest.raises(AssertionError):
                wrong()
        assert there[there > 0].sum().item() == 3 and here.to("cuda").device.type == "cuda"
    assert gpu.waits == ["__getitem__", "item", "to"]


def test_a_gpu_too_small_for_the_cohort_or_a_batch_learns_the_same(train, plain, monkeypatch):
    forward, sizes, said, room = SliceEncoder.forward, set(), [], [2]

    def limited(self, windows, present):
        if len(windows) > room[0]:
            raise torch.OutOfMemoryError("CUDA out of memory")
        sizes.add((self.training, len(windows)))
        return forward(self, windows, present)

    monkeypatch.setattr(SliceEncoder, "forward", limited)
    with imitated_gpu(free_bytes=0):
        assert network_probabilities(train(FULL, "cuda", listener=said.append).folder) == pytest.approx(plain, abs=1e-4)
        assert sizes == {(training, size) for training in (True, False) for size in (1, 2)}
        assert "Memory ran out, so each batch now goes through 2 cases at a time." in said
        room[0] = 0
        with pytest.raises(InputError, match="does not fit into the memory of an imitated GPU"):
            train(FULL, "cuda")


def test_the_cpus_own_lack_of_memory_is_recognised():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**60, dtype=torch.uint8)
    assert devices.is_out_of_memory(caught.value) and not devices.is_out_of_memory(RuntimeError("shapes differ"))


def test_a_cases_random_numbers_do_not_depend_on_how_its_batch_is_split():
    def draws(cases):
        return torch.cat([chance.uniform(cases, 2), chance.normal(cases, 20), chance.survivors(0.5, cases, 3)], dim=1)

    torch.manual_seed(0)
    start, whole, after, parts = torch.get_rng_state(), draws(5), torch.rand(()), []
    for rows in (slice(0, 2), slice(2, 3), slice(3, 5)):
        with chance.portion(rows, 5, start):
            parts.append(draws(rows.stop - rows.start))
    assert torch.equal(torch.cat(parts), whole) and torch.rand(()) == after and len(whole[:, 0].unique()) == 5


def test_without_a_compiler_training_goes_on_to_the_same_result(train, plain, monkeypatch, tmp_path):
    from torch._inductor import config

    said = []
    monkeypatch.setattr(trainer, "compiling_pays", lambda *_: True)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    with config.patch({"cpp.cxx": (str(tmp_path / "no compiler"),), "compile_threads": 1}):
        assert network_probabilities(train(FULL, listener=said.append).folder) == plain
    assert sum("could not be compiled" in str(line) for line in said) == 1


def test_only_a_long_training_on_cuda_is_compiled():
    cpu, gpu = (devices.Compute(torch.device(name), torch.bfloat16) for name in ("cpu", "cuda"))
    papers, ours = 300 * 316, 80 * 316
    assert compiling.compiling_pays(gpu, papers)
    assert not compiling.compiling_pays(gpu, ours) and not compiling.compiling_pays(cpu, papers)


def test_a_broken_gpu_is_passed_over_unless_asked_for(monkeypatch):
    with pytest.raises(InputError, match="cuda:99 cannot be used"):
        devices.choose_compute("cuda:99", "auto", print)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_fault", lambda device: "no kernel image is available")
    said = []
    assert devices.choose_compute("auto", "auto", said.append).device.type == "cpu"
    assert said == ["The GPU cannot be used (no kernel image is available), so the CPU is."]


def test_a_gpu_that_is_too_small_hands_over_to_the_cpu_only_in_automatic_mode():
    def work(compute):
        if compute.device.type != "cpu":
            raise RuntimeError("MPS backend out of memory")
        return "done"

    gpu, said = devices.Compute(torch.device("mps"), torch.float32), []
    assert devices.with_cpu_fallback(work, gpu, "auto", said.append) == "done" and "goes on with the CPU" in said[0]
    with pytest.raises(InputError, match="does not fit into the memory of the Apple GPU"):
        devices.with_cpu_fallback(work, gpu, "mps", said.append)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_real_gpu_trains_a_model_that_the_cpu_agrees_with(train, tmp_path, device, way):
    if not {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available}[device]():
        pytest.skip(f"no {device} device")
    run = train(way, device, precision="auto")
    assert network_probabilities(run.folder) == pytest.approx(scored_on_cpu(train, run, way, tmp_path), abs=0.02)


@needs_cuda
def test_compiled_for_a_real_gpu_the_network_learns_the_same(train, plain, monkeypatch):
    said = []
    monkeypatch.setattr(compiling, "LEAST_CASES", 0)
    assert network_probabilities(train(FULL, "cuda", listener=said.append).folder) == pytest.approx(plain, abs=0.01)
    assert not any("could not be compiled" in str(line) for line in said)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="fewer than two cuda devices")
def test_folds_spread_over_real_gpus(small_study, small_run, tmp_path):
    run = library.train(small_study, tmp_path / "run", recipe="quick", folds=2, device="all", settings=TINY)
    assert network_probabilities(run.folder) == pytest.approx(network_probabilities(small_run.folder), abs=0.02)
