"""One sequence's references in their common frame, and the prompts that they give a volume."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...imaging import prompts
from ..config import PG3DConfig
from .poses import PoseFinder, shrunk, warp

LEAST_PATIENTS = 5
"""No stored average is of fewer."""
UNUSED = -1
_COMPARED_SIDE = 16


class References(NamedTuple):
    volumes: Tensor  # (reference, k, j, i), in the frame
    labels: Tensor


class Atlas(nn.Module):
    frame: Tensor
    sides: Tensor
    volumes: Tensor
    labels: Tensor

    def __init__(self, config: PG3DConfig, shape: tuple[int, ...], classes: int, placed: bool) -> None:
        super().__init__()
        self.config = config
        # In a bare array, left and right may lie along the slices.
        self.mirrors = ((0,) if placed or shape[0] == 1 else (0, 2)) * config.mirror
        self._finder: PoseFinder | None = None
        self.register_buffer("frame", torch.zeros(shape))
        self.register_buffer("sides", torch.ones(3))
        self.register_buffer("volumes", torch.zeros(classes * config.drawn, *shape, dtype=torch.float16))
        self.register_buffer("labels", torch.full((classes * config.drawn,), UNUSED))

    def poses(self, volumes: Tensor) -> Tensor:
        # Once trained, the frame stays as it is.
        if self.training or self._finder is None:
            self._finder = PoseFinder(self.frame, self.sides, self.mirrors)
        return self._finder(volumes)

    def keep(self, references: References) -> None:
        self.volumes[: len(references.labels)], self.labels[: len(references.labels)] = references

    def averages(self, volumes: Tensor, poses: Tensor, prompted: list[int], pool: References | None = None) -> Tensor:
        """(batch, prompted class, positive and negative, k, j, i), each in its own volume's space."""
        references, labels = pool or (self.volumes, self.labels)
        aligned = shrunk(warp(volumes[:, None], poses)[:, 0], _COMPARED_SIDE).flatten(1)
        weights = volumes.new_zeros(len(volumes), len(prompted), 2, len(labels))
        if len(labels):
            errors = torch.cdist(aligned, shrunk(references.float(), _COMPARED_SIDE).flatten(1))
        for number, label in enumerate(prompted):
            sides = labels == label, (labels != label) & (labels != UNUSED)
            if kept := min(self.config.kept, *(int(side.sum()) for side in sides)):
                for sign, side in enumerate(sides):
                    nearest = errors.masked_fill(~side, torch.inf).topk(kept, largest=False).indices
                    weights[:, number, sign].scatter_(1, nearest, 1 / kept)
        means = (weights.flatten(1, 2) @ references.flatten(1).float()).unflatten(2, volumes.shape[1:])
        return warp(means, torch.linalg.inv(poses), "zeros").unflatten(1, (len(prompted), 2))

    def prompts(self, averages: Tensor) -> Tensor:
        """The same shape as `averages`, with the spatial and the anatomical prompt in their place."""
        config, pairs = self.config, averages.flatten(0, 1)
        masks = [
            prompts.body(*pair)
            if config.prompt == "organ"
            else prompts.spatial_prompt(prompts.difference(*pair), config.top_share, config.window, config.window_share)
            # On a CPU, numpy sorts several times as fast.
            for pair in (pairs.numpy() if pairs.device.type == "cpu" else pairs)
        ]
        spatial = torch.stack([torch.as_tensor(mask) for mask in masks])
        return self.with_anatomy(spatial.to(averages.dtype).view_as(averages[:, :, 0]), averages)

    def with_anatomy(self, spatial: Tensor, averages: Tensor) -> Tensor:
        return torch.stack([spatial, spatial * averages[:, :, int(self.config.anatomy == "negative")]], dim=2)


def draw_references(aligned: Tensor, labels: np.ndarray, patients: np.ndarray, config: PG3DConfig) -> References:
    """Single patients at random, or averages over groups of similar ones."""
    volumes, drawn = [], []
    for label in np.unique(labels).tolist():
        own = [np.flatnonzero((labels == label) & (patients == p)) for p in np.unique(patients[labels == label])]
        if config.references == "patients":
            groups = [aligned[own[number][0]] for number in torch.randperm(len(own))[: config.drawn]]
        else:
            each = torch.stack([aligned[cases].float().mean(dim=0) for cases in own])
            groups = [each[members].mean(dim=0) for members in _similar_groups(each, config.drawn)]
        volumes += groups
        drawn += [label] * len(groups)
    stacked = torch.stack(volumes) if volumes else aligned[:0]
    return References(stacked.half(), torch.tensor(drawn, dtype=torch.long, device=aligned.device))


def _similar_groups(volumes: Tensor, most: int) -> list[Tensor]:
    """Halve the largest group along its main direction of variation, for as long as the halves are large enough."""
    features = shrunk(volumes, _COMPARED_SIDE // 2).flatten(1).cpu()
    groups = [torch.arange(len(volumes))]
    while len(groups) < most and len(groups[0]) >= 2 * LEAST_PATIENTS:
        largest = groups.pop(0)
        groups += largest[torch.pca_lowrank(features[largest], q=2)[0][:, 0].argsort()].tensor_split(2)
        groups.sort(key=len, reverse=True)
    return groups
