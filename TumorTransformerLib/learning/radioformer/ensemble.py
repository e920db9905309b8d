"""RadioFormer's folds. A frozen encoder runs once for all of them."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ...models.radioformer import RadioFormer
from ...models.slice_encoder import SliceEncoder
from ..devices import Compute
from ..ensemble import Ensemble, Inputs, Readout, by_case, joined
from ..frozen import for_inference, saved_encoder
from ..maps import Maps
from ..saved import SavedModel
from .maps import VIEWS, explain, placed_maps
from .windows import CENTRE


class RadioFormerEnsemble(Ensemble[RadioFormer]):
    def __init__(self, model: SavedModel, compute: Compute) -> None:
        super().__init__(model, compute)
        self._shared_encoder = None
        self._blanks: dict[tuple[object, ...], dict[int, Tensor]] = {}
        if model.recipe.network.frozen:
            self._shared_encoder = saved_encoder(SliceEncoder, model, compute)

    def blank_network(self) -> RadioFormer:
        encoder = self._shared_encoder or for_inference(SliceEncoder(self.model.recipe.network), self.compute)
        return RadioFormer(encoder, len(self.model.scaling), len(self.model.classes))

    def read(self, batch: Sequence[Inputs], folds: Sequence[int]) -> list[Readout]:
        (crops, present, sizes), logits = joined(batch), []
        for _, network, tokens in self.encoded(CENTRE.of(crops), present, folds):
            with self.compute.autocast(not network.config.frozen):
                logits.append(network(tokens, present, sizes).logits.mean(dim=0))
        return [Readout(own) for own in by_case(logits)]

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
