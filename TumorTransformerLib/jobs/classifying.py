"""`predict` as the panels call it: into the study, with the model kept loaded from one case to the next."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from ..files import PathLike
from ..learning.names import Precision
from ..learning.saved import SavedModel
from ..progress import Listener, silent
from ..study.results import results_folder
from ..study.stamps import model_stamp
from .predicting import Model, load_model, predict
from .viewing import read_maps


def classify(
    model: PathLike,
    study: PathLike,
    case: str | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    listener: Listener = silent,
) -> dict[str, Any] | None:
    """All cases; or one case, whose maps are then returned."""
    folder = SavedModel.open(model).folder
    out = results_folder(Path(study), folder, case)
    loaded = _loaded(folder, model_stamp(folder), device, precision)
    predict(loaded, study, out, cases=None if case is None else [case], maps=case is not None, listener=listener)
    return None if case is None else read_maps(out, case, loaded.classes)


@lru_cache(1)
def _loaded(folder: Path, stamp: str, device: str, precision: Precision) -> Model:
    return load_model(folder, device=device, precision=precision)
