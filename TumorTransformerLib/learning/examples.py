"""Training examples: crops for an encoder that learns, or its cached tokens for a frozen one."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..files import atomic
from ..models.measurements import log_size
from ..models.radioformer import RadioFormer
from ..models.slice_encoder import SliceEncoder
from ..progress import Listener, Stage
from ..study.prepared import Prepared, PreparedCase
from .devices import Compute
from .recipes import Schedule
from .weights import for_inference
from .windows import TRAINING_VIEWS, random_windows

# Raise this whenever tokens are computed differently, so that no stale one is reused.
TOKEN_METHOD = 1


class Examples:
    """Holds the cohort on the device if it fits, and reads it from disk batch by batch if not."""

    def __init__(
        self,
        prepared: Prepared,
        cases: Sequence[PreparedCase],
        labels: np.ndarray,
        encoder: SliceEncoder,
        compute: Compute,
        listener: Listener,
    ) -> None:
        self._device = compute.device
        self.labels = torch.tensor(labels)
        self.sizes = torch.tensor([log_size(case) for case in cases])
        self._present = torch.tensor(np.array([prepared.present(case) for case in cases]))
        self._read: Callable[[int], np.ndarray]
        if encoder.config.frozen:
            paths = _cached_tokens(prepared, cases, encoder, compute, listener)
            self._read = lambda index: np.load(paths[index], mmap_mode="r")
        else:
            self._read = lambda index: prepared.arrays(cases[index])
        self._resident = None
        if self._read(0).nbytes * len(cases) <= compute.resident_bytes:
            self._resident = torch.empty(len(cases), *self._read(0).shape, dtype=torch.float16, device=self._device)
            for index in range(len(cases)):
                self._resident[index] = torch.tensor(self._read(index))

    def loss(self, network: RadioFormer, indices: Tensor, schedule: Schedule, compute: Compute) -> Tensor:
        """The mean loss on one random view of each of these cases."""
        present = self._thinned(self._present[indices], schedule.sequence_dropout).to(self._device)
        windows = None if network.config.frozen else random_windows(self._take(indices), schedule.rotation_degrees)
        with compute.autocast(windows is not None):
            if windows is None:
                tokens = self._take(indices, torch.randint(len(TRAINING_VIEWS), indices.shape)).float()
            else:
                tokens = network.encoder(windows, present)
            logits = network(tokens, present, self.sizes[indices].to(self._device)).logits
        labels = self.labels[indices].to(self._device).repeat(len(logits))
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels, label_smoothing=schedule.label_smoothing)

    def _take(self, *indices: Tensor) -> Tensor:
        if self._resident is not None:
            return self._resident[indices]
        rows = torch.stack(indices, dim=1).tolist()
        return torch.from_numpy(np.stack([self._read(case)[tuple(view)] for case, *view in rows])).to(self._device)

    @staticmethod
    def _thinned(present: Tensor, dropout: float) -> Tensor:
        kept = present & (torch.rand(present.shape) >= dropout)
        return torch.where(kept.any(dim=1, keepdim=True), kept, present)


def _cached_tokens(
    prepared: Prepared,
    cases: Sequence[PreparedCase],
    encoder: SliceEncoder,
    compute: Compute,
    listener: Listener,
) -> list[Path]:
    """A file of (view, sequence, slice, patch, channel) per case, shared by all folds, seeds and runs."""
    hasher = hashlib.sha256(repr((TOKEN_METHOD, TRAINING_VIEWS, encoder.token_width, compute.dtype)).encode())
    for weights in encoder.state_dict().values():
        hasher.update(weights.cpu().numpy().tobytes())
    paths = [prepared.folder / "tokens" / hasher.hexdigest()[:12] / f"{case.key}.npy" for case in cases]
    if missing := [(case, path) for case, path in zip(cases, paths, strict=True) if not path.is_file()]:
        stage, fast = Stage(listener, "Encoding slices", len(missing)), for_inference(encoder, compute)
        for case, path in missing:
            crops = torch.from_numpy(prepared.arrays(case)).to(compute.device)
            present = torch.from_numpy(prepared.present(case)).to(compute.device)
            with torch.inference_mode():
                tokens = torch.cat([fast(view.of(crops)[None], present[None]) for view in TRAINING_VIEWS])
            with atomic(path) as scratch:
                np.save(scratch, tokens.half().cpu().numpy())
            stage.advance()
    return paths
