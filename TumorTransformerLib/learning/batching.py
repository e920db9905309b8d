"""Many cases through an ensemble: in batches on a GPU, and with the next files read meanwhile."""

import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..progress import Stage
from ..study.prepared import Prepared, PreparedCase
from ..study.store import Study
from .answers import Opinion
from .devices import is_out_of_memory
from .ensemble import Ensemble

GPU_BATCH = 16


def opinions_on(
    ensemble: Ensemble[Any],
    prepared: Prepared,
    cases: Sequence[PreparedCase],
    folds: Sequence[Sequence[int]],
    stage: Stage,
    study: Study | None = None,
) -> list[Opinion]:
    """Each case's, from its own folds. With `study`, what its user has drawn for the model is used."""
    # One case fills a CPU, and its answer then does not depend on the others even in the last digit.
    at_once = size = 1 if ensemble.compute.device.type == "cpu" else GPU_BATCH
    by_folds: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for position, scoring in enumerate(folds):
        by_folds[tuple(scoring)].append(position)
    batches = [own[start : start + size] for own in by_folds.values() for start in range(0, len(own), size)]
    opinions: dict[int, Opinion] = {}
    with ThreadPoolExecutor(4) as readers:
        reads = ([readers.submit(prepared.arrays, cases[position]) for position in batch] for batch in batches)
        ahead = next(reads, [])
        for batch in batches:
            arrays, ahead = [read.result() for read in ahead], next(reads, [])
            waiting = list(zip(batch, arrays, strict=True))
            while part := waiting[:at_once]:
                try:
                    inputs = [ensemble.inputs(prepared, cases[position], study, crops) for position, crops in part]
                    found = ensemble.opinions(inputs, folds[batch[0]])
                except RuntimeError as error:
                    if len(part) == 1 or not is_out_of_memory(error):
                        raise
                    at_once = math.ceil(len(part) / 2)
                    continue
                del waiting[: len(part)]
                for (position, _), opinion in zip(part, found, strict=True):
                    opinions[position] = opinion
                    stage.advance()
    return [opinions[position] for position in range(len(cases))]
