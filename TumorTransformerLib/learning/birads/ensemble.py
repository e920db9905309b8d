"""The BI-RADS model's folds. They agree on one window, so that the shared encoder looks just twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...imaging.geometry import Grid, apply
from ...models.birads.boxes import WHOLE, bounds, cut, inside, likeliest_box, outside, pasted, window_around
from ...models.birads.decoder import Verdict
from ...models.birads.published import SIDE, OneLook
from ...models.birads.two_looks import FrozenEncoder, Outliner, TwoLooks
from ...study.prepared import PreparedCase
from ...study.store import Study
from ..answers import BOX, MALIGNANCY
from ..devices import Compute
from ..ensemble import Ensemble, Inputs, Readout
from ..frozen import saved_encoder
from ..maps import Maps
from ..saved import SavedModel


@dataclass(frozen=True)
class _Look:
    windows: list[Tensor]
    judges: list[tuple[Callable[[Tensor], Verdict], Tensor]]
    """For each fold, its last step and the features that this is given."""
    box: Tensor | None
    """In the picture. None where the decoder finds it."""
    outline: Tensor | None = None


class BiradsEnsemble(Ensemble[Any]):
    def __init__(self, model: SavedModel, compute: Compute) -> None:
        super().__init__(model, compute)
        self._encoder = saved_encoder(FrozenEncoder, model, compute) if model.recipe.network.second_look else None

    def blank_network(self) -> OneLook | TwoLooks:
        config, count, encoder = self.model.recipe.network, len(self.model.classes), self._encoder
        return OneLook(config, count) if encoder is None else TwoLooks(config, encoder.channels, encoder.grid, count)

    def hints(self, study: Study, case: PreparedCase) -> dict[str, Any]:
        return {"box": case.findings.box} if case.findings.box else {}

    def read(self, batch: Sequence[Inputs], folds: Sequence[int]) -> list[Readout]:
        # Each picture's second look depends on its first.
        return [self._read(inputs, folds) for inputs in batch]

    def _read(self, inputs: Inputs, folds: Sequence[int]) -> Readout:
        look = self._look(inputs, folds)
        verdict = Verdict(*map(torch.cat, zip(*(judge(features) for judge, features in look.judges), strict=True)))
        box = look.box
        if box is None:
            box = verdict.boxes[:, verdict.logits.softmax(dim=1).mean(dim=0).argmax()].mean(dim=0).cpu()
        extras = dict(zip(BOX, inputs.hints.get("box") or _in_pixels(box, inputs), strict=True))
        if all(self.network(fold).knows_pathology for fold in folds):
            extras[MALIGNANCY] = float(verdict.malignancy.sigmoid().mean())
        return Readout(verdict.logits.cpu().double().numpy(), extras)

    def maps(self, inputs: Inputs, folds: Sequence[int]) -> Maps:
        """A token's evidence is its features times the gradient of a category's lead over the others."""
        with torch.no_grad():
            look = self._look(inputs, folds)
        evidence, attention = [], []
        for judge, features in look.judges:
            with torch.enable_grad():
                verdict = judge(features := features.float().clone().requires_grad_())
                leads = verdict.logits[0] - verdict.logits[0].mean()
                gradients = torch.cat([torch.autograd.grad(lead, features, retain_graph=True)[0] for lead in leads])
            evidence.append((gradients * features.detach()).sum(dim=-1).view(len(leads), len(look.windows), -1))
            attention.append(verdict.attention.detach())
        by_token, side = torch.stack(evidence).mean(dim=0).cpu(), inputs.crops.shape[-1]
        square = (round(by_token.shape[2] ** 0.5),) * 2
        # By area, since a token of the closer look covers fewer pixels.
        placed = np.sum(
            [
                (pasted(values.unflatten(1, square), window, side) / (window[2] - window[0]) ** 2).numpy()
                for values, window in zip(by_token.unbind(1), look.windows, strict=True)
            ],
            axis=0,
        )
        weights = (
            torch.stack(attention).mean(dim=0).unflatten(1, square) if look.outline is None else look.outline[None]
        )
        looked = pasted(weights.cpu(), look.windows[-1], side).numpy()
        return Maps(looked / looked.sum(), placed[:, None], np.abs(placed).sum(axis=(1, 2))[:, None])

    def _look(self, inputs: Inputs, folds: Sequence[int]) -> _Look:
        picture, networks, whole = inputs.crops[:, :1, 0], [self.network(fold) for fold in folds], torch.tensor(WHOLE)
        drawn = _in_shares(inputs.hints["box"], inputs.grid) if "box" in inputs.hints and inputs.grid else None
        if self._encoder is None:
            with self.compute.autocast():
                seen = cut(picture, whole[None], SIDE)
                return _Look([whole], [(n.decoder, n.tokens(seen).float()) for n in networks], drawn)
        tokens = self._encoder(cut(picture, whole[None], self._encoder.side))
        first = [network.split(tokens) for network in networks]
        found = likeliest_box(_mean_outline([n.finder for n in networks], first)) if drawn is None else drawn
        window = window_around(found)
        tokens = self._encoder(cut(picture, window[None], self._encoder.side))
        second = [network.split(tokens) for network in networks]
        outline = _mean_outline([n.outliner for n in networks], second)
        box = outside(window, likeliest_box(outline)) if drawn is None else drawn
        boxes, sizes = torch.stack([box, inside(window, box)])[None], (box[2:] - box[:2])[None]
        judges = [partial(n.judge, boxes=boxes.to(picture.device), sizes=sizes.to(picture.device)) for n in networks]
        features = [torch.stack([wide[0], close[0]], dim=1) for wide, close in zip(first, second, strict=True)]
        return _Look([whole, window], list(zip(judges, features, strict=True)), box, outline)


def _mean_outline(outliners: Sequence[Outliner], seen: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    return torch.cat([outliner(*own) for outliner, own in zip(outliners, seen, strict=True)]).sigmoid().mean(dim=0)


def _in_shares(box: Sequence[float], grid: Grid) -> Tensor:
    corners = np.column_stack([np.reshape(box, (2, 2)), [grid.centre_mm[2]] * 2])
    return torch.tensor((grid.index_of(corners)[:, :0:-1] + 0.5) / grid.shape[:0:-1]).flatten().float()


def _in_pixels(box: Tensor, inputs: Inputs) -> list[float]:
    assert inputs.grid
    # Not into the black that pads a picture to a square.
    lit = inputs.crops[0, 0, 0].cpu() > 0
    limits = bounds(lit)
    shares = torch.clamp(box, limits[:2].tile(2), limits[2:].tile(2)).view(2, 2).numpy()
    index = np.column_stack([[0, 0], (shares * inputs.grid.shape[:0:-1] - 0.5)[:, ::-1]])
    return list(apply(inputs.grid.to_lps, index)[:, :2].ravel().round(1).tolist())


ENSEMBLE = BiradsEnsemble
