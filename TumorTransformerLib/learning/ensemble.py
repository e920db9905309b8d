"""A saved model, loaded and ready to answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..imaging.geometry import Grid
from ..models.measurements import log_size, measure
from ..models.network import Network
from ..models.pretrained import read_tensors
from ..study.prepared import Prepared, PreparedCase
from ..study.store import Study
from .answers import Answer, Opinion, conclude
from .devices import Compute
from .maps import Maps
from .saved import SavedModel, fold_path

AnyNetwork = TypeVar("AnyNetwork", bound=Network)


@dataclass(frozen=True)
class Inputs:
    """One case, as a batch of one on the device."""

    crops: Tensor  # (1, sequence + 1, k, j, i): the sequences, then the lesion
    present: Tensor
    size: Tensor
    measurements: np.ndarray
    grid: Grid | None = None
    """Where the crops lie in the patient."""
    hints: dict[str, Any] = field(default_factory=dict)
    """What the user has drawn for the model to use, by name. Never given when held-out cases are scored."""


@dataclass(frozen=True)
class Readout:
    logits: np.ndarray  # (fold, class)
    extras: dict[str, float] = field(default_factory=dict)


class Ensemble(ABC, Generic[AnyNetwork]):
    def __init__(self, model: SavedModel, compute: Compute) -> None:
        self.model, self.compute = model, compute
        self._networks: dict[int, AnyNetwork] = {}

    def inputs(self, prepared: Prepared, case: PreparedCase) -> Inputs:
        arrays = (prepared.arrays(case), prepared.present(case), np.float32(log_size(case)))
        crops, present, size = (torch.as_tensor(array)[None].to(self.compute.device) for array in arrays)
        return Inputs(crops, present, size, measure([case], prepared.sequences)[0], case.crop_grid)

    def hints(self, study: Study, case: PreparedCase) -> dict[str, Any]:
        return {}

    def answer(self, inputs: Inputs, folds: Sequence[int]) -> Answer:
        """For a case on its own."""
        return conclude(self.model, [self.opinion(inputs, folds)])[0]

    @torch.inference_mode()
    def opinion(self, inputs: Inputs, folds: Sequence[int]) -> Opinion:
        readout, parts = self.read(inputs, folds), []
        for fold, logits in zip(folds, readout.logits, strict=True):
            yardstick = self.model.measurements[fold]
            measured, trust = yardstick.logits(inputs.measurements), yardstick.trust * self.model.recipe.blend
            parts.append([(logits + trust * measured) / (1 + trust), logits, measured])
        return Opinion(list(folds), np.array(parts), readout.extras)

    @abstractmethod
    def read(self, inputs: Inputs, folds: Sequence[int]) -> Readout:
        """What each of these folds' networks makes of the case."""

    @abstractmethod
    def maps(self, inputs: Inputs, folds: Sequence[int]) -> Maps:
        """Where they looked, and what spoke for each class."""

    def network(self, fold: int) -> AnyNetwork:
        if fold not in self._networks:
            # Outside inference mode, so that maps can take gradients through these weights.
            with torch.inference_mode(False):
                network = self.load_network(fold_path(self.model.folder, fold))
                self._networks[fold] = network.to(self.compute.device).eval().requires_grad_(False)
        return self._networks[fold]

    @abstractmethod
    def load_network(self, path: Path) -> AnyNetwork:
        """Build one fold's network, with the weights in this file."""


def load_weights(into: Callable[[dict[str, Tensor]], object], path: Path) -> None:
    try:
        into(read_tensors(path))
    except (RuntimeError, KeyError) as error:
        raise InputError(
            f"{path} does not fit this model's description.", "Copy the whole model folder again."
        ) from error
