"""`doctor`: what is installed, and what the hardware will do. Imports come late, as any package may be broken."""

import logging
import platform
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from textwrap import fill
from typing import TYPE_CHECKING

from ..errors import InputError
from ..learning.names import MODEL_TITLES
from ..progress import Listener, Stage, describe_seconds, silent
from .checking import Fault, check, installed_version, project, without_folders

if TYPE_CHECKING:
    from ..learning.devices import Compute

_MODEL, _REHEARSED_CASES, _TYPICAL_CASES = "radioformer", 6, 100
_MEASURED_SECONDS = 0.5


@dataclass(frozen=True)
class Diagnosis:
    """Holds no folder, user name or machine name, so that it can be passed on."""

    findings: dict[str, list[str]]
    """Sentences, by topic."""
    faults: list[Fault]
    """Empty if every job can run."""

    @property
    def verdict(self) -> list[str]:
        return [f"{fault.problem} {fault.remedy}" for fault in self.faults] or ["Everything needed is installed."]

    def __str__(self) -> str:
        lines = [
            fill(
                line,
                110,
                initial_indent=f"{'' if number else topic:10}",
                subsequent_indent=" " * 10,
                break_on_hyphens=False,
            )
            for topic, found in self.findings.items()
            for number, line in enumerate(found)
        ]
        return "\n".join([*lines, "", *self.verdict])


def doctor(*, timed: bool = True, listener: Listener = silent) -> Diagnosis:
    """Downloads nothing. `timed` also measures the speed, and rehearses a training on synthetic cases."""
    health = check()
    faults, faulty = list(health.faults), {fault.package for fault in health.faults}
    sound = health.versions.keys() - faulty
    system = f"{platform.system()} ({platform.machine()})"
    findings = {
        "Release": [f"TumorTransformer {project()[0]}, in Python {platform.python_version()} on {system}"],
        "Packages": [", ".join(f"{name} {version}" for name, version in health.versions.items())],
    }
    if sound >= {"huggingface-hub", "numpy", "pydantic", "safetensors"}:
        findings["Weights"] = list(_weights(faults))
    if "psutil" in sound:
        findings["Machine"] = [_machine()]
    findings["Slurm"] = [_slurm()]
    if "torch" in sound:
        from ..learning.devices import choose_compute

        remarks: list[object] = []
        compute = choose_compute("auto", "auto", remarks.append)
        recipe = "full" if compute.suits_full_recipe else "quick"
        findings["GPUs"] = [*_gpus(), *map(str, remarks)]
        findings["bf16"] = [_bf16(compute)]
        findings["Compiler"] = [_compiler(compute)]
        findings["auto"] = [f"The recipe {recipe}, on {compute}"]
        if timed:
            findings["Speed"] = [f"{_product_gflops(compute):,.0f} GFLOP/s in matrix products"]
            findings["Speed"] += [] if faults else [_typical_run(recipe, listener)]
    return Diagnosis({topic: [*map(without_folders, lines)] for topic, lines in findings.items()}, faults)


def described(listener: Listener = silent) -> str:
    """For the Setup tab, which wraps lines itself."""
    diagnosis = doctor(listener=listener)
    topics = {"Summary": diagnosis.verdict} | diagnosis.findings
    return "\n\n".join("\n".join([f"{topic}:", *lines]) for topic, lines in topics.items())


def _weights(faults: list[Fault]) -> Iterator[str]:
    from ..models.weight_files import weights_at_hand
    from .gathering import is_whole, weights_by_use

    for model in MODEL_TITLES:
        for name, uses in weights_by_use(model).items():
            state = "at hand" if (path := weights_at_hand(name)) else "to be downloaded"
            if path and not is_whole(path):
                state, remedy = "damaged", "Gather them again with `tumor-transformer weights`, and replace the file."
                faults.append(Fault(name, f"The weights {name} are cut short or damaged.", remedy))
            yield f"{model} ({', '.join(uses)}): {state}"


def _machine() -> str:
    import psutil

    memory = psutil.virtual_memory()
    free = f"{memory.available / 2**30:.0f} of {memory.total / 2**30:.0f} GB of memory free"
    return f"{psutil.cpu_count()} logical cores, {free}"


def _slurm() -> str:
    version = installed_version("submitit")
    if not shutil.which("sbatch"):
        return "Not found, so jobs run on this machine"
    return f"Found, with submitit {version}" if version else "Found. To use it, run: python -m pip install submitit"


def _gpus() -> list[str]:
    import torch

    cards = [torch.cuda.get_device_properties(number) for number in range(torch.cuda.device_count())]
    found = [f"cuda:{number}: {card.name}, {card.total_memory / 2**30:.0f} GB" for number, card in enumerate(cards)]
    if not found and shutil.which("nvidia-smi"):
        reason = f"does not reach it with CUDA {torch.version.cuda}" if torch.version.cuda else "has no CUDA"
        return [f"There is an NVIDIA driver, but this torch {reason}. Choose a build for that driver at pytorch.org."]
    return found or ["The Apple GPU" if torch.backends.mps.is_available() else "None"]


def _bf16(compute: "Compute") -> str:
    from ..learning.devices import has_fast_bf16

    return "Fast here, so it is used" if has_fast_bf16(compute.device) else "Not fast here, so fp32 is used"


def _compiler(compute: "Compute") -> str:
    from ..learning.compiling import compiler_fault

    before = logging.root.manager.disable
    logging.disable(logging.WARNING)  # torch's remarks name folders
    try:
        fault = compiler_fault(compute.device)
    finally:
        logging.disable(before)
    return f"Jobs run without torch.compile: {fault}" if fault else "torch.compile can be used"


def _product_gflops(compute: "Compute") -> float:
    """The best of several, since the first picks a kernel and other programs disturb some."""
    import torch

    side = 1024 if compute.device.type == "cpu" else 8192
    matrix = torch.linspace(-1, 1, side**2, device=compute.device).view(side, side).to(compute.dtype)
    times: list[float] = []
    while sum(times[1:]) < _MEASURED_SECONDS:
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * side**3 / min(times) / 1e9


def _typical_run(recipe: str, listener: Listener) -> str:
    from ..learning.recipes import recipe_named
    from ..models.weight_files import weights_at_hand
    from .estimating import estimate
    from .samples import sample_study

    if not weights_at_hand(recipe_named(_MODEL, recipe).network.encoder):
        return f"A training can be timed once the weights of {_MODEL} are at hand."
    stage = Stage(listener, "Rehearsing a training", 1)
    try:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            seconds = estimate(sample_study(folder, _REHEARSED_CASES), cases=_TYPICAL_CASES).seconds
    except (InputError, OSError, RuntimeError) as error:
        return f"The rehearsal of a training failed: {error}"
    stage.advance()
    return (
        f"{describe_seconds(seconds).capitalize()} to train {_MODEL} in five folds on {_TYPICAL_CASES} cases of two "
        "small synthetic sequences. For your own study, run `train --estimate`."
    )
