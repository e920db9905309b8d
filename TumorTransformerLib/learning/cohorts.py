"""A cohort's arrays: on the device if they fit, and read from disk batch by batch if not."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..files import atomic
from ..models.pretrained import read_tensors
from ..progress import Listener, Stage
from ..study.prepared import Prepared, PreparedCase
from .devices import Compute
from .weights import write_tensors

Encoder = TypeVar("Encoder", bound=nn.Module)


class CohortArrays:
    def __init__(self, read: Callable[[int], np.ndarray], count: int, compute: Compute) -> None:
        self._read, self._device, self._resident = read, compute.device, None
        first = read(0)
        if first.nbytes * count <= compute.resident_bytes:
            self._resident = torch.empty(count, *first.shape, dtype=torch.float16, device=self._device)
            for index in range(count):
                self._resident[index] = torch.tensor(read(index))

    @classmethod
    def of_crops(cls, prepared: Prepared, cases: Sequence[PreparedCase], compute: Compute) -> "CohortArrays":
        return cls(lambda index: prepared.arrays(cases[index]), len(cases), compute)

    @classmethod
    def of_tokens(
        cls,
        prepared: Prepared,
        cases: Sequence[PreparedCase],
        name: str,
        encode: Callable[[PreparedCase], Tensor],
        compute: Compute,
        listener: Listener,
    ) -> "CohortArrays":
        """What a frozen encoder makes of each case, kept under `name` for all folds, seeds and runs."""
        paths = [prepared.folder / "tokens" / name / f"{case.key}.npy" for case in cases]
        if missing := [(case, path) for case, path in zip(cases, paths, strict=True) if not path.is_file()]:
            stage = Stage(listener, "Encoding slices", len(missing))
            for case, path in missing:
                with torch.inference_mode(), atomic(path) as scratch:
                    np.save(scratch, encode(case).half().cpu().numpy())
                stage.advance()
        return cls(lambda index: np.load(paths[index], mmap_mode="r"), len(cases), compute)

    def take(self, *indices: Tensor) -> Tensor:
        """Cases by the first index, and a part of each by any further ones."""
        if self._resident is not None:
            return self._resident[indices]
        rows = torch.stack(indices, dim=1).tolist()
        return torch.from_numpy(np.stack([self._read(case)[tuple(part)] for case, *part in rows])).to(self._device)


def encoder_name(encoder: nn.Module, *settings: object) -> str:
    """Changes whenever the encoder's weights or these settings do."""
    hasher = hashlib.sha256(repr(settings).encode())
    for weights in encoder.state_dict().values():
        hasher.update(weights.cpu().numpy().tobytes())
    return hasher.hexdigest()[:12]


def stored_encoder(path: Path, blank: Callable[[], Encoder], pretrained: Callable[[], Encoder]) -> Encoder:
    """A frozen encoder is stored first, so that folds trained before and after a break share it exactly."""
    if path.is_file():
        (encoder := blank()).load_state_dict(read_tensors(path))
    else:
        write_tensors(path, (encoder := pretrained()).state_dict())
    return encoder


def thinned(present_bc: Tensor, dropout: float) -> Tensor:
    """Drop sequences at random, but never all of a case's."""
    kept = present_bc & (torch.rand(present_bc.shape) >= dropout)
    return torch.where(kept.any(dim=1, keepdim=True), kept, present_bc)
