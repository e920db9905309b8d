"""A method adds a network, a loss and a map. Everything else is shared."""

from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path

from ..models.network import Network
from ..progress import Listener
from .devices import Compute
from .ensemble import Ensemble
from .plan import Plan
from .saved import SavedModel
from .trainer import Lesson


class Course(ABC):
    """A method's part in one run. What its folds share is made once, in the constructor."""

    def __init__(self, plan: Plan, model_folder: Path, compute: Compute, listener: Listener) -> None:
        self.plan, self.model_folder, self.compute, self.listener = plan, model_folder, compute, listener

    @abstractmethod
    def start(self, fold: int) -> tuple[Network, Lesson]:
        """A fresh network and its loss, knowing nothing of the cases that this fold holds out."""


def open_course(plan: Plan, model_folder: Path, compute: Compute, listener: Listener) -> Course:
    return import_module(f".{plan.recipe.model}.course", __package__).COURSE(plan, model_folder, compute, listener)


def open_ensemble(model: SavedModel, compute: Compute) -> Ensemble:
    return import_module(f".{model.recipe.model}.ensemble", __package__).ENSEMBLE(model, compute)
