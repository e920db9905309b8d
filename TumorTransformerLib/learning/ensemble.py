"""A saved model, loaded and ready to answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from ..errors import InputError
from ..models.measurements import log_size, measure
from ..models.pretrained import read_tensors
from ..models.radioformer import RadioFormer
from ..models.slice_encoder import SliceEncoder
from ..study.prepared import Prepared, PreparedCase
from .devices import Compute
from .saved import ENCODER, SavedModel, fold_path
from .weights import for_inference
from .windows import CENTRE


@dataclass(frozen=True)
class Inputs:
    """One case, as a batch of one on the device."""

    crops: Tensor
    present: Tensor
    size: Tensor
    measurements: np.ndarray


@dataclass(frozen=True)
class Answer:
    """Probabilities per class: the model's, and those of its two parts alone."""

    model: np.ndarray
    network: np.ndarray
    measurements: np.ndarray


class Ensemble:
    def __init__(self, model: SavedModel, compute: Compute) -> None:
        self.model, self.compute = model, compute
        self._networks: dict[int, RadioFormer] = {}
        self._shared_encoder = None
        if model.recipe.network.frozen:
            encoder = SliceEncoder(model.recipe.network)
            _load(encoder.load_state_dict, model.folder / ENCODER)
            self._shared_encoder = for_inference(encoder, compute)

    def inputs(self, prepared: Prepared, case: PreparedCase) -> Inputs:
        arrays = (prepared.arrays(case), prepared.present(case), np.float32(log_size(case)))
        crops, present, size = (torch.as_tensor(array)[None].to(self.compute.device) for array in arrays)
        return Inputs(crops, present, size, measure([case], prepared.sequences)[0])

    @torch.inference_mode()
    def answer(self, inputs: Inputs, folds: Sequence[int]) -> Answer:
        """The mean of these folds' probabilities."""
        parts = []
        for fold, network, tokens in self.encoded(CENTRE.of(inputs.crops), inputs.present, folds):
            with self.compute.autocast(not network.config.frozen):
                logits = network(tokens, inputs.present, inputs.size).logits.mean(dim=0)[0].cpu().double().numpy()
            yardstick = self.model.measurements[fold]
            measured, trust = yardstick.logits(inputs.measurements), yardstick.trust * self.model.recipe.blend
            parts.append([(logits + trust * measured) / (1 + trust), logits, measured])
        return Answer(*softmax(parts, axis=2).mean(axis=0))

    def encoded(
        self, windows: Tensor, present: Tensor, folds: Sequence[int]
    ) -> Iterator[tuple[int, RadioFormer, Tensor]]:
        """Each fold's network with its tokens. A frozen encoder runs once for all."""
        tokens = None
        for fold in folds:
            network = self._network(fold)
            if tokens is None or self._shared_encoder is None:
                with torch.no_grad():
                    tokens = network.encoder(windows, present)
            yield fold, network, tokens

    def _network(self, fold: int) -> RadioFormer:
        if fold not in self._networks:
            # Outside inference mode, so that maps can take gradients through these weights.
            with torch.inference_mode(False):
                encoder = self._shared_encoder or SliceEncoder(self.model.recipe.network)
                network = RadioFormer(encoder, len(self.model.scaling), len(self.model.classes))
                _load(network.load_own_state, fold_path(self.model.folder, fold))
                network.encoder = self._shared_encoder or for_inference(encoder, self.compute)
                self._networks[fold] = network.to(self.compute.device).eval().requires_grad_(False)
        return self._networks[fold]


def _load(into: Callable[[dict[str, Tensor]], object], path: Path) -> None:
    try:
        into(read_tensors(path))
    except RuntimeError as error:
        raise InputError(
            f"{path} does not fit this model's description.", "Copy the whole model folder again."
        ) from error
