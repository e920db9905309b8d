"""Reads in the input format of the FDA's iMRMC."""

from pathlib import Path

import numpy as np

from ..files import file_name, write_bytes
from ..reading.pack import CONDITIONS
from ..reading.reads import UNKNOWN, Reads


def write_imrmc(folder: Path, reads: Reads) -> None:
    """One file for the positive call. A study that has none gets one for each category against the rest."""
    numbers = np.arange(len(reads.scale.categories))
    if reads.calls.any():
        scores = numbers + 1 if reads.scale.is_graded else reads.calls.astype(int)
        _write(folder / "reads.imrmc", reads, reads.outcomes, scores)
        return
    for number, name in enumerate(reads.scale.categories):
        truth = reads.labelled_as(number)
        _write(folder / f"reads-{file_name(name)}.imrmc", reads, truth, (numbers == number).astype(int))


def _write(path: Path, reads: Reads, truth: np.ndarray, scores: np.ndarray) -> None:
    """The reads that the report scores. Readers go by number, since the format cannot quote a name."""
    kept = (reads.paired != UNKNOWN) & (truth != UNKNOWN)
    lesions = np.flatnonzero(kept.any(axis=(0, 1)))
    negatives, positives = np.bincount(truth[lesions], minlength=2)
    if not (negatives and positives):
        return
    lines = [
        "TumorTransformer reader study. Readers are numbered as in reads.csv, and cases by their codes in answers.csv.",
        f"N0: {negatives}",
        f"N1: {positives}",
        f"NR: {len(reads.counted)}",
        f"NM: {len(CONDITIONS)}",
        "BEGIN DATA:",
        *(f"truth,case{reads.codes[lesion]},truth,{truth[lesion]}" for lesion in lesions),
    ]
    for condition, reader, lesion in np.argwhere(kept):
        score = scores[reads.paired[condition, reader, lesion]]
        lines.append(f"reader{reads.counted[reader] + 1},case{reads.codes[lesion]},{CONDITIONS[condition]},{score}")
    write_bytes(path, "\n".join([*lines, ""]).encode())
