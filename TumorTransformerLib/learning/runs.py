"""The files of a run and its model. Needs no torch, so that a panel can look at them."""

import json
from pathlib import Path

from ..errors import InputError

RUN_FORMAT = 1
RUN_DESCRIPTION, REPORT, MODEL = "run.json", "report.html", "model"
MODEL_DESCRIPTION, METRICS = "model.json", "metrics.json"
MODEL_CARD, AUDIT = "MODEL_CARD.md", "audit"
EVALUATION, COMPARISON = "evaluation.json", "comparison.json"
ABLATED = "comparison"
"""Where `ablate` compares its runs."""
WORKERS = "workers"
"""What other processes need to train a run's folds, and their logs. It goes once the run is finished."""


def fold_path(folder: Path, fold: int) -> Path:
    return folder / f"fold-{fold + 1}.safetensors"


def is_model(folder: Path) -> bool:
    return (folder / MODEL_DESCRIPTION).is_file()


def find_model(folder: Path) -> Path:
    """`folder` is a model, or the run that holds one."""
    if folder.is_file():
        raise InputError(
            f"{folder} is a single file. Pickled models (.pt, .pth, .pkl) can run code, and are never loaded.",
            "Give the `model` folder that `train` wrote.",
        )
    if found := next(filter(is_model, (folder, folder / MODEL)), None):
        return found
    raise InputError(
        f"{folder} holds no finished model.", "Give the `model` folder of a run; repeat `train` to finish one."
    )


def model_format(model: Path) -> int:
    return int(json.loads((model / MODEL_DESCRIPTION).read_bytes())["format"])


def model_sequences(model: Path) -> list[str]:
    return list(dict(json.loads((model / MODEL_DESCRIPTION).read_bytes())["sequences"]))


def summary_of(run: Path) -> str:
    """The verdict of a finished run, outside test or comparison."""
    if (run / COMPARISON).is_file():
        return str(json.loads((run / COMPARISON).read_bytes())["verdict"])
    return str(json.loads((run / METRICS).read_bytes())["about"].get("verdict", ""))


def losses_path(run: Path, fold: int) -> Path:
    return run / "losses" / f"fold-{fold + 1}.json"


def read_losses(run: Path) -> list[list[float]]:
    """Each fold's mean loss per epoch, as far as it has come."""
    return [json.loads(path.read_bytes()) for path in sorted(run.glob("losses/fold-*.json"), key=_fold_number)]


def _fold_number(path: Path) -> int:
    return int(path.stem.removeprefix("fold-"))
