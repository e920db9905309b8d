"""A case's maps, whichever method made them."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Maps:
    """On the crop's grid."""

    attention: np.ndarray  # (k, j, i), summing to 1
    evidence: np.ndarray  # (class, k, j, i); negative speaks against the class
    by_sequence: np.ndarray  # (class, sequence): how much evidence, for and against, each gave
    others: dict[tuple[str, ...], np.ndarray] = field(default_factory=dict)
    """Further maps of this method, by the folders that they are written to."""

    @property
    def sequence_shares(self) -> np.ndarray:
        return _shares(self.by_sequence)

    @property
    def slice_shares(self) -> np.ndarray:
        """(class, k), of the evidence for."""
        return _shares(np.maximum(self.evidence, 0).sum(axis=(2, 3)))


def _shares(amounts: np.ndarray) -> np.ndarray:
    return np.asarray(amounts / np.maximum(amounts.sum(axis=1, keepdims=True), 1e-30))
