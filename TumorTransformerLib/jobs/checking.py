"""Whether this Python can run the jobs. Needs nothing, so that it can say what is missing."""

import platform
from dataclasses import dataclass
from importlib import import_module

_NEEDED = {"importing": "Importing", "viewing": "Showing cases", "training": "Training", "classifying": "Prediction"}


@dataclass(frozen=True)
class Health:
    faults: list[str]
    summary: str = ""


def check() -> Health:
    faults: dict[str, str] = {}
    for job, title in _NEEDED.items():
        try:
            import_module(f".{job}", __package__)
        except ModuleNotFoundError as error:
            faults.setdefault(str(error), f"{title} needs the package {error.name}, which is not installed.")
        except Exception as error:  # a broken package may raise anything as it loads
            faults.setdefault(str(error), f"{title} needs a package that is broken ({error}).")
    if faults:
        return Health(list(faults.values()))
    import torch

    from ..learning.devices import choose_compute

    try:
        torch.ones(1).numpy()
    except RuntimeError:
        return Health([f"PyTorch {torch.__version__} is too old for this NumPy."])
    remarks: list[object] = []
    compute = choose_compute("auto", "auto", remarks.append)
    found = f"Python {platform.python_version()} and PyTorch {torch.__version__}, on {compute}."
    return Health([], " ".join([found, *map(str, remarks)]))
