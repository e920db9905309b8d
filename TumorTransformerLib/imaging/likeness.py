"""Perceptual hashes, by which a scan is known again after it was resampled, rescaled or compressed."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import fft, ndimage, sparse

BITS = 512
# Shares of the bits. Volumes of different people resemble each other more than pictures do.
_MOST_DIFFERING = {"2": 0.17, "3": 0.10}
# Where a whole cohort looks alike, as in a template's space, a copy must also be far nearer than the look-alikes are.
_MOST_AGAINST_LOOKALIKES, _LEAST_GAP = 0.45, 0.07
_CELLS = {"2": (1, 16, 16), "3": (8, 16, 16)}
_ROWS_AT_ONCE = 1024


def perceptual_hash(voxels: np.ndarray) -> str:
    """The number of dimensions, then the bits in hexadecimal. Empty for a scan with too little detail to tell."""
    voxels = voxels.squeeze()[None] if min(voxels.shape) == 1 else voxels
    kind = "2" if len(voxels) == 1 else "3"
    if voxels.ndim < 3:
        return ""
    rows, columns = (_averaging(size, cells) for size, cells in zip(voxels.shape[1:], _CELLS[kind][1:], strict=True))
    # Sparse, because a dense product wakes BLAS's threads, which then spin for longer than a network takes to answer.
    rows = sparse.csr_array(rows)
    finite = (np.nan_to_num(plane.astype(np.float32), posinf=0, neginf=0) for plane in voxels)
    planes = [
        rows @ plane.astype(np.float32, copy=False) @ columns.T
        for plane in (finite if voxels.dtype.kind == "f" else voxels)
    ]
    small = np.tensordot(_averaging(len(voxels), _CELLS[kind][0]), np.array(planes, float), 1)
    detail = (small - ndimage.uniform_filter(small, 3, mode="nearest")).ravel()
    varying = np.abs(detail)[np.abs(detail) > 1e-4 * np.abs(small).max()]
    if not varying.size:
        return ""
    # Strong edges are capped: all scans of one body part share its outline.
    votes = np.resize(detail / (np.abs(detail) + 3 * np.median(varying)), max(BITS, len(detail)))
    signs = np.unpackbits(np.frombuffer(hashlib.shake_128(b"signs").digest(len(votes) // 8), np.uint8)) * 2.0 - 1
    return kind + np.packbits(fft.dct(votes * signs)[:BITS] > 0).tobytes().hex()


def near_copies(these: Sequence[str], those: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The positions of every pair that shows the same image."""
    for kind, most_differing in _MOST_DIFFERING.items():
        (mine, my_bits), (theirs, their_bits) = _unpacked(these, kind), _unpacked(those, kind)
        distinct = list({those[position]: column for column, position in enumerate(theirs)}.values())
        for start in range(0, len(mine) if theirs else 0, _ROWS_AT_ONCE):
            agreeing = my_bits[start : start + _ROWS_AT_ONCE] @ their_bits.T
            sample = np.sort((1 - agreeing[:, distinct[:: 1 + len(distinct) // 200]] / BITS) / 2)
            lookalikes = sample[:, min(max(3, sample.shape[1] // 10), sample.shape[1] - 1)]
            limit = np.minimum(_MOST_AGAINST_LOOKALIKES * lookalikes, lookalikes - _LEAST_GAP).clip(max=most_differing)
            least = BITS - 2 * np.floor(limit * BITS)
            for row, column in (divmod(at, len(theirs)) for at in np.flatnonzero(agreeing >= least[:, None]).tolist()):
                yield mine[start + row], theirs[column]


def _unpacked(hashes: Sequence[str], kind: str) -> tuple[list[int], np.ndarray]:
    positions = [position for position, text in enumerate(hashes) if text.startswith(kind)]
    packed = np.frombuffer(bytes.fromhex("".join(hashes[position][1:] for position in positions)), np.uint8)
    return positions, np.unpackbits(packed).reshape(-1, BITS).astype(np.float32) * 2 - 1


def _averaging(size: int, cells: int) -> np.ndarray:
    """(cell, voxel): each voxel's share of each cell."""
    edges, starts = np.linspace(0, size, cells + 1)[:, None], np.arange(size)
    overlap = np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)
    return np.asarray(overlap.clip(0) * cells / size, np.float32)
