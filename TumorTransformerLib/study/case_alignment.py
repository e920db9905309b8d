"""A case's transforms: the user's where there is one, else ours, computed once."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from ..files import digest
from ..imaging.geometry import Volume
from ..imaging.lesions import Lesion
from ..imaging.registration.align import Aligner
from ..imaging.registration.alignment import Alignment, is_rejected, read_automatic, write_automatic
from ..imaging.registration.transform_files import read_transform


def align_case(
    scans: Mapping[str, Volume],
    reference: str,
    lesion: Lesion | None,
    drawn_on: str,
    paths: Mapping[str, Path],
    inputs: str,
) -> tuple[dict[str, Alignment], Lesion | None]:
    """The alignment of each sequence in `paths`, and the lesion in the reference's space."""
    alignments = {}
    if lesion is not None and drawn_on != reference:
        # The lesion's place in the reference is not known yet, so this pair is matched the other way.
        backwards = partial(_Backwards, scans[drawn_on], lesion)
        alignments[drawn_on] = _stored_or_new(paths[drawn_on], inputs, backwards, scans[reference])
        lesion = lesion.moved(np.linalg.inv(alignments[drawn_on].transform))
        inputs = digest(inputs, alignments[drawn_on].transform.tolist())
    aligner = cache(partial(Aligner, scans[reference], lesion))
    for name, path in paths.items():
        if name not in alignments:
            alignments[name] = _stored_or_new(path, inputs, aligner, scans[name])
    return alignments, lesion


def _stored_or_new(path: Path, inputs: str, aligner: Callable[[], Aligner], moving: Volume) -> Alignment:
    if path.is_file():
        automatic = read_automatic(path)
        if automatic is None:
            transform = read_transform(path)
            return Alignment(
                transform, "rejected" if is_rejected(path) else "corrected", aligner().score(moving, transform)
            )
        if automatic[1] == inputs:
            return automatic[0]
    alignment = aligner().align(moving)
    write_automatic(path, alignment, inputs)
    return alignment


class _Backwards(Aligner):
    """Speaks in transforms from the moving scan to the fixed one."""

    def align(self, moving: Volume) -> Alignment:
        found = super().align(moving)
        return replace(found, transform=np.linalg.inv(found.transform))

    def score(self, moving: Volume, transform: np.ndarray) -> float:
        return super().score(moving, np.linalg.inv(transform))
