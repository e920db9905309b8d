"""RadioFormer's folds. A frozen encoder runs once for all of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from ...models.radioformer import RadioFormer
from ...models.slice_encoder import SliceEncoder
from ..devices import Compute
from ..ensemble import Ensemble, Inputs, Readout, load_weights
from ..maps import Maps
from ..saved import ENCODER, SavedModel
from .course import for_inference
from .maps import VIEWS, explain, placed_maps
from .windows import CENTRE


class RadioFormerEnsemble(Ensemble[RadioFormer]):
    def __init__(self, model: SavedModel, compute: Compute) -> None:
        super().__init__(model, compute)
        self._shared_encoder = None
        self._blanks: dict[tuple[object, ...], dict[int, Tensor]] = {}
        if model.recipe.network.frozen:
            encoder = SliceEncoder(model.recipe.network)
            load_weights(encoder.load_state_dict, model.folder / ENCODER)
            self._shared_encoder = for_inference(encoder, compute)

    def load_network(self, path: Path) -> RadioFormer:
        encoder = self._shared_encoder or SliceEncoder(self.model.recipe.network)
        network = RadioFormer(encoder, len(self.model.scaling), len(self.model.classes))
        load_weights(network.load_own_state, path)
        network.encoder = self._shared_encoder or for_inference(encoder, self.compute)
        return network

    def read(self, inputs: Inputs, folds: Sequence[int]) -> Readout:
        logits = []
        for _, network, tokens in self.encoded(CENTRE.of(inputs.crops), inputs.present, folds):
            with self.compute.autocast(not network.config.frozen):
                logits.append(network(tokens, inputs.present, inputs.size).logits.mean(dim=0)[0])
        return Readout(torch.stack(logits).cpu().double().numpy())

    def maps(self, inputs: Inputs, folds: Sequence[int]) -> Maps:
        blanks, explained = self._blank_tokens(inputs, folds), []
        for view in VIEWS:
            for fold, network, tokens in self.encoded(view.of(inputs.crops), inputs.present, folds):
                with self.compute.autocast(not network.config.frozen):
                    explained.append((view, *explain(network, tokens, blanks[fold], inputs)))
        return placed_maps(explained)

    def encoded(
        self, windows: Tensor, present: Tensor, folds: Sequence[int]
    ) -> Iterator[tuple[int, RadioFormer, Tensor]]:
        tokens = None
        for fold in folds:
            network = self.network(fold)
            if tokens is None or self._shared_encoder is None:
                with torch.no_grad():
                    tokens = network.encoder(windows, present)
            yield fold, network, tokens

    def _blank_tokens(self, inputs: Inputs, folds: Sequence[int]) -> dict[int, Tensor]:
        """Featureless tissue is the same for every case with these sequences, so the last one's is kept."""
        key = tuple(inputs.present[0].tolist())
        known = self._blanks.get(key, {})
        blank = CENTRE.of(torch.zeros_like(inputs.crops))
        unknown = [fold for fold in folds if fold not in known]
        self._blanks = {key: known | {fold: tokens for fold, _, tokens in self.encoded(blank, inputs.present, unknown)}}
        return self._blanks[key]


ENSEMBLE = RadioFormerEnsemble
