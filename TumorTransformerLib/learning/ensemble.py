"""A saved model, loaded and ready to answer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..imaging.geometry import Grid
from ..models.measurements import log_size, measure
from ..models.network import Network
from ..models.transfers import sent
from ..study.prepared import Prepared, PreparedCase
from ..study.store import Study
from .answers import Answer, Opinion, conclude
from .devices import Compute
from .maps import Maps
from .runs import fold_path
from .saved import SavedModel
from .weights import load_weights

AnyNetwork = TypeVar("AnyNetwork", bound=Network)


@dataclass(frozen=True)
class Inputs:
    """One case, as a batch of one."""

    crops: Tensor  # (1, sequence + 1, k, j, i): the sequences, then the lesion. Only this is on the device.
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

    def inputs(
        self, prepared: Prepared, case: PreparedCase, study: Study | None = None, arrays: np.ndarray | None = None
    ) -> Inputs:
        """With `study`, what its user has drawn for the model is given too. `arrays` saves reading them."""
        crops = torch.from_numpy(prepared.arrays(case) if arrays is None else arrays)
        return Inputs(
            sent(crops[None], self.compute.device),
            torch.from_numpy(prepared.present(case))[None],
            torch.tensor([log_size(case)], dtype=torch.float32),
            measure([case], prepared.sequences)[0],
            case.crop_grid,
            self.hints(study, case) if study else {},
        )

    def hints(self, study: Study, case: PreparedCase) -> dict[str, Any]:
        return {}

    def answer(self, inputs: Inputs, folds: Sequence[int]) -> Answer:
        """For a case on its own."""
        return conclude(self.model, self.opinions([inputs], folds))[0]

    @torch.inference_mode()
    def opinions(self, batch: Sequence[Inputs], folds: Sequence[int]) -> list[Opinion]:
        opinions = []
        for inputs, readout in zip(batch, self.read(batch, folds), strict=True):
            parts = []
            for fold, logits in zip(folds, readout.logits, strict=True):
                yardstick = self.model.measurements[fold]
                measured, trust = yardstick.logits(inputs.measurements), yardstick.trust * self.model.recipe.blend
                parts.append([(logits + trust * measured) / (1 + trust), logits, measured])
            opinions.append(Opinion(list(folds), np.array(parts), readout.extras))
        return opinions

    @abstractmethod
    def read(self, batch: Sequence[Inputs], folds: Sequence[int]) -> list[Readout]:
        """What each of these folds' networks makes of each case."""

    @abstractmethod
    def maps(self, inputs: Inputs, folds: Sequence[int]) -> Maps:
        """Where they looked, and what spoke for each class."""

    def network(self, fold: int) -> AnyNetwork:
        if fold not in self._networks:
            # Outside inference mode, so that maps can take gradients through these weights.
            with torch.inference_mode(False):
                load_weights(network := self.blank_network(), fold_path(self.model.folder, fold))
                self._networks[fold] = network.to(self.compute.device).eval().requires_grad_(False)
        return self._networks[fold]

    @abstractmethod
    def blank_network(self) -> AnyNetwork:
        """Ready for one fold's weights."""


def joined(batch: Sequence[Inputs]) -> tuple[Tensor, Tensor, Tensor]:
    """The cases' crops, present sequences and sizes."""
    crops, present, sizes = zip(*((inputs.crops, inputs.present, inputs.size) for inputs in batch), strict=True)
    return torch.cat(crops), torch.cat(present), torch.cat(sizes)


def by_case(logits: Sequence[Tensor]) -> np.ndarray:
    """Each fold's (case, ...) as (case, fold, ...)."""
    return torch.stack(list(logits), dim=1).cpu().double().numpy()
