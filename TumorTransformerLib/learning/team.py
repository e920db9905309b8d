"""The processes that train one network together, each on its portion of every batch. Usually there is one.

Only the first process, the leader, reads and writes a run's files. The others get what they need from it, so they
need no shared disk, and cannot see a slow one differently.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from safetensors.torch import load, save
from torch import Tensor, distributed
from torch.nn.modules.batchnorm import _BatchNorm

from ..files import write_bytes
from ..models.pretrained import read_tensors
from ..models.transfers import sent
from ..progress import Listener


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def rows(self, batch_size: int) -> range:
        return range(batch_size * self.rank // self.size, batch_size * (self.rank + 1) // self.size)

    def leaders(self, content: bytes) -> bytes:
        """What the leader gave. The others wait here until it has."""
        if self.size == 1:
            return content
        distributed.broadcast(length := torch.tensor(len(content)), 0)
        buffer = bytearray(content if self.leads else int(length))
        if buffer:
            distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
        return bytes(buffer)

    def adopt(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The leader's."""
        return dict(tensors) if self.size == 1 else load(self.leaders(_packed(tensors) if self.leads else b""))

    def finds(self, path: Path) -> bool:
        return self.leaders(bytes([path.is_file()])) == bytes([True])

    def read(self, path: Path) -> dict[str, Tensor]:
        return self.adopt(read_tensors(path) if self.leads else {})

    def write(self, path: Path, tensors: Mapping[str, Tensor]) -> None:
        if self.leads:
            write_bytes(path, _packed(tensors))

    def remove(self, path: Path) -> None:
        if self.leads:
            path.unlink(missing_ok=True)

    @contextmanager
    def making(self, path: Path, scratch_folder: Path, listener: Listener) -> Iterator[bool]:
        """Whether this file is still to be made. Another job that wants it too waits meanwhile."""
        with ExitStack() as held:
            if self.leads and not path.is_file():
                scratch_folder.mkdir(parents=True, exist_ok=True)
                lock = FileLock(scratch_folder / f".{path.stem}.lock")
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    listener(f"Waiting for another job, which is making {path.name}.")
                    held.enter_context(lock)
            yield not self.finds(path)

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Each becomes its sum over the team, in one exchange."""
        if self.size > 1:
            distributed.all_reduce(joined := torch.cat([tensor.flatten() for tensor in tensors]))
            for tensor, total in zip(tensors, joined.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(total.view(tensor.shape))


ALONE = Team()


def normalised_together(norm: _BatchNorm, values: Tensor) -> Tensor:
    """Batch normalisation over the whole team's batch. Torch's own does this on GPUs only."""
    assert norm.running_mean is not None and norm.running_var is not None and norm.momentum is not None
    own_variance, own_mean = torch.var_mean(values.float(), [0, *range(2, values.ndim)], correction=0)
    ones = sent(torch.ones(len(own_mean), dtype=torch.float64), values.device)
    moments = torch.stack([ones, own_mean.double(), own_variance + own_mean.double().square()])
    count, total, squares = _Sum.apply(moments * (values.numel() // len(own_mean)))
    mean, variance = (total / count).float(), (squares / count - (total / count).square()).float()
    with torch.no_grad():
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)).float(), norm.momentum)
    scale, shape = norm.weight * (variance + norm.eps).rsqrt(), (-1, *[1] * (values.ndim - 2))
    return torch.addcmul((norm.bias - mean * scale).view(shape), values, scale.view(shape)).to(values.dtype)


class _Sum(torch.autograd.Function):
    """Over the team. Every process's loss depends on every process's term, so the gradients are summed too."""

    @staticmethod
    def forward(_: Any, term: Tensor) -> Tensor:
        distributed.all_reduce(total := term.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return _Sum.forward(context, gradients[0])


def _packed(tensors: Mapping[str, Tensor]) -> bytes:
    return save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
