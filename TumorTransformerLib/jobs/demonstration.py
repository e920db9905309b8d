"""`demo`: the whole job on a synthetic, misaligned cohort."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..evaluation.report import Run
from ..files import PathLike
from ..progress import Listener, silent
from .importing import import_study
from .phantoms import NODULE_RADIUS_MM, claim_as_synthetic, write_phantoms
from .predicting import predict
from .training import train


@dataclass(frozen=True)
class Demo:
    run: Run
    picture: Path
    peak_errors_mm: dict[str, float]
    """For each case, the distance from its map's peak to the middle of the planted nodule."""

    @property
    def peaks_on_nodule(self) -> int:
        return sum(error <= NODULE_RADIUS_MM for error in self.peak_errors_mm.values())


def demo(
    out: PathLike = "tumor-transformer-demo",
    *,
    cases: int = 60,
    seed: int = 0,
    device: str = "auto",
    listener: Listener = silent,
) -> Demo:
    """Generate scans, then import, train and predict with maps, all under `out`."""
    folder = Path(out)
    claim_as_synthetic(folder)
    nodules_mm = write_phantoms(folder / "scans", cases, seed, listener)
    import_study(folder / "scans", folder / "study", listener=listener)
    run = train(folder / "study", folder / "run", recipe="quick", seed=seed, device=device, listener=listener)
    predictions = predict(
        run.model, folder / "study", folder / "predictions", maps=True, device=device, listener=listener
    )
    maps = predictions.folder / "maps"
    errors = {
        case: float(np.linalg.norm(json.loads((maps / f"{case}.json").read_bytes())["peak_lps_mm"] - nodule_mm))
        for case, nodule_mm in nodules_mm.items()
    }
    return Demo(run, maps / f"{next(iter(nodules_mm))}.png", errors)
