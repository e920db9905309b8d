"""A cohort's arrays: on the device if they fit, and read from disk batch by batch if not."""

import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from ..files import atomic
from ..models.transfers import sent
from ..progress import MOST_WORKERS, Listener, Stage
from ..study.prepared import Prepared, PreparedCase
from .devices import Compute


class CohortArrays:
    def __init__(self, read: Callable[[int], np.ndarray], count: int, compute: Compute) -> None:
        self._read, self._device, self._resident = read, compute.device, None
        self._readers = ThreadPoolExecutor(min(torch.get_num_threads(), MOST_WORKERS))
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
            # Processes that start together then share the work.
            random.SystemRandom().shuffle(missing)
            stage = Stage(listener, "Encoding slices", len(missing))
            for case, path in missing:
                if not path.is_file():
                    with torch.inference_mode():
                        tokens = encode(case).half().cpu().numpy()
                    if not path.is_file():
                        with atomic(path) as scratch:
                            np.save(scratch, tokens)
                stage.advance()
        return cls(lambda index: np.load(paths[index], mmap_mode="r"), len(cases), compute)

    def take(self, *indices: Tensor) -> Tensor:
        """Cases by the first index, and a part of each by any further ones."""
        if self._resident is not None:
            return self._resident[tuple(sent(index, self._device) for index in indices)]
        rows = torch.stack(indices, dim=1).tolist()
        arrays = self._readers.map(lambda row: np.array(self._read(row[0])[tuple(row[1:])]), rows)
        return torch.stack([sent(torch.from_numpy(array), self._device) for array in arrays])


def present_in(prepared: Prepared, cases: Sequence[PreparedCase]) -> Tensor:
    """(case, sequence), on the CPU."""
    return torch.tensor(np.array([prepared.present(case) for case in cases]))
