"""Where the network looked, and what spoke for each class.

Evidence is integrated gradients on level 1's tokens: how the class's logit, less the mean of all,
builds up as featureless tissue turns into this case.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..imaging.crop_geometry import CROP_SHAPE, WINDOW_SHAPE
from ..models.cues import PATCH
from ..models.radioformer import RadioFormer
from ..models.slice_encoder import SIDE, SLICES
from .ensemble import Ensemble, Inputs
from .windows import CENTRE, View

# Windows half a patch apart locate evidence more finely than one patch.
_VIEWS = (CENTRE, *(View((1, row, column)) for row in (4, 12) for column in (4, 12)))
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)


@dataclass(frozen=True)
class Maps:
    """On the crop's grid."""

    attention: np.ndarray  # (k, j, i), summing to 1
    evidence: np.ndarray  # (class, k, j, i), in logits per patch; negative speaks against the class
    sequence_shares: np.ndarray  # (class, sequence), of the evidence for and against
    slice_shares: np.ndarray  # (class, k), of the evidence for


def compute_maps(ensemble: Ensemble, inputs: Inputs, folds: Sequence[int]) -> Maps:
    placed, by_sequence = [], []
    blank = CENTRE.of(torch.zeros_like(inputs.crops))
    baselines = {fold: tokens for fold, _, tokens in ensemble.encoded(blank, inputs.present, folds)}
    for view in _VIEWS:
        for fold, network, tokens in ensemble.encoded(view.of(inputs.crops), inputs.present, folds):
            with ensemble.compute.autocast(not network.config.frozen):
                attention = network(tokens, inputs.present, inputs.size).attention
                evidence = integrated_gradients(network, tokens, baselines[fold], inputs)
            by_sequence.append(evidence.abs().sum(dim=(2, 3)).cpu())
            placed.append((view, torch.cat([attention, evidence.sum(dim=1)]).cpu()))
    total = torch.zeros(1 + len(ensemble.model.classes), *CROP_SHAPE)
    for view in _VIEWS:
        _add_in_place(total, view, torch.stack([maps for seen, maps in placed if seen is view]).mean(dim=0))
    maps = (total / len(_VIEWS)).numpy()
    return Maps(
        attention=maps[0] / maps[0].sum(),
        evidence=maps[1:],
        sequence_shares=_shares(torch.stack(by_sequence).sum(dim=0).numpy()),
        slice_shares=_shares(np.maximum(maps[1:], 0).sum(axis=(2, 3))),
    )


def integrated_gradients(network: RadioFormer, tokens: Tensor, baseline: Tensor, inputs: Inputs) -> Tensor:
    """(class, sequence, slice, patch) for a batch of one. Attention's prior stays that of the case."""
    steps = len(_NODES)
    shares, weights = (tokens.new_tensor(values).view(-1, 1, 1, 1, 1) for values in ((_NODES + 1) / 2, _WEIGHTS / 2))
    change = tokens - baseline
    with torch.enable_grad():
        path = (baseline + shares * change).requires_grad_()
        prior = network.prior(tokens, inputs.present)
        logits = network(path, inputs.present.expand(steps, -1), inputs.size.expand(steps), prior).logits.mean(dim=0)
        leads = (logits - logits.mean(dim=1, keepdim=True)).sum(dim=0)
        gradients = (torch.autograd.grad(lead, path, retain_graph=True)[0] for lead in leads[:-1])
        evidence = torch.stack([((gradient * weights).sum(dim=0) * change[0]).sum(dim=-1) for gradient in gradients])
    return torch.cat([evidence, -evidence.sum(dim=0, keepdim=True)])  # the leads sum to zero


def _add_in_place(total: Tensor, view: View, maps_mhn: Tensor) -> None:
    patches = maps_mhn.view(-1, SLICES, SIDE, SIDE)
    smooth = functional.interpolate(functional.pad(patches, (1, 1, 1, 1)), scale_factor=PATCH, mode="bilinear")
    # Beyond its outermost patches a map fades to nothing, as far as the crop reaches.
    first, row, column = view.corner
    inside = smooth[..., PATCH - row :, PATCH - column :][..., : CROP_SHAPE[1], : CROP_SHAPE[2]]
    total[:, first + 1 : first + WINDOW_SHAPE[0] - 1] += inside


def _shares(amounts: np.ndarray) -> np.ndarray:
    return np.asarray(amounts / np.maximum(amounts.sum(axis=1, keepdims=True), 1e-30))
