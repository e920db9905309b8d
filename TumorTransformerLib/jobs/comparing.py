"""`compare`: runs on the same cases, side by side. Needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import InputError
from ..evaluation.comparison import Comparison, write_comparison
from ..files import PathLike
from ..learning.runs import COMPARISON
from .guards import exclusive
from .outputs import require_own


def compare(runs: Sequence[PathLike] | Mapping[str, PathLike], out: PathLike) -> Comparison:
    """Set each run against the first. Runs are folders of `train` or `evaluate`; a mapping also names them."""
    named = {name: Path(run) for name, run in runs.items()} if isinstance(runs, Mapping) else _named(runs)
    if len(named) < 2:
        raise InputError("There is nothing to compare.", "Give at least two different runs.")
    require_own(folder := Path(out), COMPARISON, "compare")
    with exclusive(folder):
        return write_comparison(folder, named)


def _named(runs: Sequence[PathLike]) -> dict[str, Path]:
    """By as little of their paths as tells them apart, since the page gets passed on."""
    paths = list(dict.fromkeys(Path(run).resolve() for run in runs))
    length = 1
    while len(named := {"/".join(path.parts[-length:]): path for path in paths}) < len(paths):
        length += 1
    return named
