"""Where to compute, and in which precision."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

import torch

from ..errors import InputError
from ..progress import Listener
from .names import PRECISIONS, Precision
from .team import ALONE, Team

Result = TypeVar("Result")

_LEAST_BYTES_FOR_FULL = 6 * 2**30
_RESIDENT_BYTES_IN_RAM = 2**30


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype
    team: Team = ALONE

    def __str__(self) -> str:
        name = {"cpu": f"the CPU ({torch.get_num_threads()} threads)", "mps": "the Apple GPU"}.get(self.device.type)
        return f"{name or torch.cuda.get_device_name(self.device)} in {str(self.dtype).removeprefix('torch.')}"

    @property
    def suits_full_recipe(self) -> bool:
        return self.device.type == "cuda" and torch.cuda.mem_get_info(self.device)[0] >= _LEAST_BYTES_FOR_FULL

    @property
    def resident_bytes(self) -> int:
        """How much training data may stay on the device. More is read from disk as it is needed."""
        return torch.cuda.mem_get_info(self.device)[0] // 3 if self.device.type == "cuda" else _RESIDENT_BYTES_IN_RAM

    def autocast(self, wanted: bool = True) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.dtype) if wanted and self.dtype != torch.float32 else nullcontext()


def choose_compute(device: str, precision: Precision, listener: Listener) -> Compute:
    """`auto` takes a GPU that works, else the CPU. A GPU that is asked for by name must work."""
    if precision not in PRECISIONS:
        raise InputError(f"There is no precision {precision}.", "Choose auto, fp32 or bf16.")
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        if fault := _fault(device):
            listener(f"The GPU cannot be used ({fault}), so the CPU is.")
            device = "cpu"
    elif device.partition(":")[0] not in ("cpu", "cuda", "mps"):
        raise InputError(f"There is no device {device}.", "Choose auto, cpu, cuda, cuda:N or mps.")
    elif fault := _fault(device):
        raise InputError(f"The device {device} cannot be used: {fault}.", "Repair that, or choose --device cpu.")
    chosen = torch.device(device)
    low = precision == "bf16" or (precision == "auto" and has_fast_bf16(chosen))
    return Compute(chosen, torch.bfloat16 if low else torch.float32)


def with_cpu_fallback(work: Callable[[Compute], Result], compute: Compute, device: str, listener: Listener) -> Result:
    """If a GPU that `auto` chose is too small, the work goes on with the CPU."""
    try:
        return work(compute)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        problem = f"One case does not fit into the memory of {compute}."
        if device != "auto" or compute.device.type == "cpu":
            raise InputError(problem, "Close other programs, or use --recipe quick or --device cpu.") from error
    listener(f"{problem} The job goes on with the CPU.")
    return work(choose_compute("cpu", "auto", listener))


def has_fast_bf16(device: torch.device) -> bool:
    """Only with instructions for it: emulated, bf16 is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has an exception of its own for it. The signs are MPS's, cuBLAS's and the CPU's.
    signs = ("out of memory", "alloc_failed", "defaultcpuallocator")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error).lower() for sign in signs)


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def _fault(device: str) -> str | None:
    if device.startswith("cuda") and not torch.cuda.is_available():
        return "no NVIDIA GPU or driver was found" if torch.version.cuda else "this torch was built without CUDA"
    if device.startswith("mps") and not torch.backends.mps.is_available():
        return "this machine or this torch has no Apple GPU support"
    try:
        (torch.ones(2, 2, device=device) @ torch.ones(2, 2, device=device)).cpu()
    except RuntimeError as error:
        return first_line(error)
    return None
