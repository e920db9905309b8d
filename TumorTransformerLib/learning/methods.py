"""A method adds a network, a loss and a map. Everything else is shared."""

from abc import ABC, abstractmethod
from functools import cached_property
from importlib import import_module
from pathlib import Path

import torch
from torch import Tensor

from ..models import chance
from ..models.network import Network
from ..models.transfers import sent
from ..progress import Listener
from .cohorts import CohortArrays, present_in
from .devices import Compute
from .ensemble import Ensemble
from .plan import Plan
from .saved import SavedModel
from .trainer import Lesson


class Course(ABC):
    """A method's part in one run.

    The constructor refuses what cannot be trained, and stores what all folds must share exactly. It reads no crops.
    """

    def __init__(self, plan: Plan, model_folder: Path, compute: Compute, listener: Listener) -> None:
        self.plan, self.model_folder, self.compute, self.listener = plan, model_folder, compute, listener
        self.config, self.schedule = plan.recipe.network, plan.recipe.schedule
        self.present, self._labels = present_in(plan.prepared, plan.cases), torch.tensor(plan.labels)

    @abstractmethod
    def start(self, fold: int) -> tuple[Network, Lesson]:
        """A fresh network and its loss, knowing nothing of the cases that this fold holds out."""

    @cached_property
    def crops(self) -> CohortArrays:
        return CohortArrays.of_crops(self.plan.prepared, self.plan.cases, self.compute)

    def labels(self, indices: Tensor) -> Tensor:
        return sent(self._labels[indices], self.compute.device)

    def thinned(self, indices: Tensor) -> Tensor:
        """Which sequences these cases keep. Some are dropped at random, but never all of a case's."""
        present = self.present[indices]
        kept = present & (chance.uniform(*present.shape) >= self.schedule.sequence_dropout)
        return torch.where(kept.any(dim=1, keepdim=True), kept, present)

    def turns(self, count: int) -> Tensor:
        """Random, in degrees."""
        return self.schedule.rotation_degrees * chance.either_way(count)


def open_course(plan: Plan, model_folder: Path, compute: Compute, listener: Listener) -> Course:
    return import_module(f".{plan.recipe.model}.course", __package__).COURSE(plan, model_folder, compute, listener)


def open_ensemble(model: SavedModel, compute: Compute) -> Ensemble:
    return import_module(f".{model.recipe.model}.ensemble", __package__).ENSEMBLE(model, compute)
