"""Where the network looked, and what spoke for each class.

A class's lead is its logit less the mean of all. Evidence shares that lead out over the patches:
what builds up as featureless tissue turns into this case goes by integrated gradients on level 1's
tokens, and what the network would grant even to featureless tissue goes to where it would look. Without
the second part, a class that means "nothing found" would have no evidence anywhere.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...imaging.crop_geometry import CROP_SHAPE, WINDOW_SHAPE
from ...models.cues import PATCH
from ...models.radioformer import RadioFormer
from ...models.slice_encoder import SIDE, SLICES
from ..ensemble import Inputs
from ..maps import Maps
from .windows import CENTRE, View

# Windows half a patch apart locate evidence more finely than one patch.
VIEWS = (CENTRE, *(View((1, row, column)) for row in (4, 12) for column in (4, 12)))
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)


def placed_maps(explained: Sequence[tuple[View, Tensor, Tensor, Tensor]]) -> Maps:
    """From what `explain` gave for each view and fold."""
    total = torch.zeros(1 + len(explained[0][2]), *CROP_SHAPE)
    for view in VIEWS:
        seen = [torch.cat([attention, evidence]) for own, attention, evidence, _ in explained if own is view]
        _add_in_place(total, view, torch.stack(seen).mean(dim=0).cpu())
    maps = (total / len(VIEWS)).numpy()
    by_sequence = torch.stack([gained.abs().sum(dim=(2, 3)) for *_, gained in explained]).sum(dim=0)
    return Maps(maps[0] / maps[0].sum(), maps[1:], by_sequence.cpu().numpy())


def explain(network: RadioFormer, tokens: Tensor, baseline: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
    """For a batch of one: attention (1, slice, patch), evidence (class, slice, patch), and the
    integrated gradients within it (class, sequence, slice, patch)."""
    # Both ends of the path come along, with no weight in the integral, for their leads and attention.
    shares, weights = (
        tokens.new_tensor(values).view(-1, 1, 1, 1, 1) for values in ([0, *(_NODES + 1) / 2, 1], [0, *_WEIGHTS / 2, 0])
    )
    change = tokens - baseline
    with torch.enable_grad():
        path = (baseline + shares * change).requires_grad_()
        present, size = inputs.present.expand(len(path), -1), inputs.size.expand(len(path))
        reading = network(path, present, size, network.prior(tokens, inputs.present))
        logits = reading.logits.mean(dim=0)
        leads = logits - logits.mean(dim=1, keepdim=True)
        gradients = (torch.autograd.grad(lead, path, retain_graph=True)[0] for lead in leads.sum(dim=0)[:-1])
        gained = torch.stack([((gradient * weights).sum(dim=0) * change[0]).sum(dim=-1) for gradient in gradients])
    gained = torch.cat([gained, -gained.sum(dim=0, keepdim=True)])  # the leads sum to zero
    attention = reading.attention / reading.attention.sum(dim=(1, 2), keepdim=True)
    granted = leads[-1].detach() - gained.sum(dim=(1, 2, 3))
    return attention[-1:], gained.sum(dim=1) + granted[:, None, None] * attention[0], gained


def _add_in_place(total: Tensor, view: View, maps_mhn: Tensor) -> None:
    patches = maps_mhn.view(-1, SLICES, SIDE, SIDE)
    smooth = functional.interpolate(functional.pad(patches, (1, 1, 1, 1)), scale_factor=PATCH, mode="bilinear")
    # Beyond its outermost patches a map fades to nothing, as far as the crop reaches.
    first, row, column = view.corner
    inside = smooth[..., PATCH - row :, PATCH - column :][..., : CROP_SHAPE[1], : CROP_SHAPE[2]]
    total[:, first + 1 : first + WINDOW_SHAPE[0] - 1] += inside
