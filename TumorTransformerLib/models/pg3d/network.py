"""The classifier. Each sequence is read, prompted and pooled on its own, so none needs aligning to another."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...imaging.crop_geometry import CropSettings
from ..config import PG3DConfig
from ..network import Network
from ..transfers import of_present, sent
from .atlas import Atlas
from .encoder import Encoder


class Reading(NamedTuple):
    logits: Tensor  # (batch, prompted class)
    attention: Tensor  # (batch, sequence, prompted class, slab, patch)


class Aggregator(nn.Module):
    """Pooling and the head are linear, so each token votes, and no query needs an output of its own."""

    def __init__(self, config: PG3DConfig, sequences: int, prompts: int, prompted: bool) -> None:
        super().__init__()
        self._config, width = config, config.width
        self.head = nn.Parameter(0.02 * torch.randn(sequences, prompts, width))
        self.offset = nn.Parameter(torch.zeros(prompts))
        self.interest = nn.Linear(width, prompts) if config.focus else None
        if prompted and config.focus:
            self.steering, self.trust = nn.Linear(width, 1, bias=False), nn.Parameter(torch.ones(()))
        if prompted and config.fusion == "attention":
            self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        elif prompted:
            self.join = nn.Linear(3 * width, width)

    def forward(
        self, tokens: Tensor, present_bs: Tensor, queries: tuple[Tensor, ...] | None = None, cover: Tensor | None = None
    ) -> Reading:
        """`tokens` is (batch, sequence, slab, patch, channel). The two queries have a class after the sequence,
        and so has `cover`, the spatial prompt's share of each patch."""
        scores = (
            tokens.new_zeros(*tokens.shape[:-1], len(self.offset)) if self.interest is None else self.interest(tokens)
        )
        scores = scores.movedim(-1, 2).float()
        if queries and cover is not None and self._config.focus:
            # Half of the attention starts on the prompt: a small cohort would never learn to look there.
            prior = (cover / cover.mean(dim=(3, 4), keepdim=True).clamp(min=1e-6)).log1p()
            scores = scores + self.steering(queries[0] + queries[1])[..., 0] + self.trust * prior
        weights = scores.flatten(3).softmax(dim=3).view_as(scores)
        if queries is None:
            votes, attention = weights * self._votes(tokens[:, :, None]), weights
        elif self._config.fusion == "concatenation":
            joined = self.join(torch.cat([tokens[:, :, None].expand_as(queries[0]), *queries], dim=-1))
            votes, attention = weights * self._votes(joined), weights
        else:
            # The paper repeats the keys and values, which changes no output.
            keys = self.key(tokens)[:, :, None] * tokens.shape[-1] ** -0.5
            looks = (self.query(torch.cat(queries, dim=4)) @ keys.mT).softmax(dim=-1)
            attention = (torch.cat([weights, weights], dim=4)[..., None, :] / 2 @ looks)[..., 0, :].float()
            votes = attention * self._votes(self.value(tokens)[:, :, None])
            if self._config.focus:
                votes, attention = votes + weights * self._votes(tokens[:, :, None]), (attention + weights) / 2
        shares = (present_bs / present_bs.sum(dim=1, keepdim=True))[..., None, None, None]
        return Reading(
            (shares * (votes + attention * self.offset[:, None, None])).sum(dim=(1, 3, 4)), shares * attention
        )

    def _votes(self, tokens: Tensor) -> Tensor:
        return (tokens @ self.head[:, :, None, :, None])[..., 0].float()


class PG3D(Network):
    prompted: Tensor
    """The classes that have a prompt and a logit: the rarer of two, or each of several."""
    symmetries: Tensor
    """Whether each of k, j and i may be flipped, and whether each pair (kj, ki, ji) may be swapped."""

    def __init__(self, config: PG3DConfig, crops: CropSettings, sequences: int, classes: int) -> None:
        super().__init__()
        self.config, prompts = config, 1 if classes == 2 else classes
        self.encoder = Encoder(config, crops.shape)
        self.register_buffer("prompted", torch.arange(prompts))
        self.register_buffer("symmetries", torch.zeros(6, dtype=torch.bool))
        # A twin that gets no prompt shows whether prompts help. Without prompts it is the model.
        self.twin = Aggregator(config, sequences, prompts, prompted=False)
        self.atlases = nn.ModuleList()
        if config.prompt != "none":
            self.atlases.extend(Atlas(config, crops.shape, classes, crops.placed) for _ in range(sequences))
            self.aggregator = Aggregator(config, sequences, prompts, prompted=True)
            voxels = self.encoder.patch[0] * self.encoder.patch[1] * self.encoder.patch[2]
            self.spatial = nn.Linear(voxels, config.width)
            self.anatomical = None if config.encode_prompt else nn.Linear(voxels, config.width)

    def forward(self, volumes: Tensor, present_bs: Tensor, prompts: Tensor | None) -> tuple[Reading, Reading]:
        """With the prompts, and the twin's. `volumes` is (batch, sequence, k, j, i), and `prompts` is
        (batch, sequence, prompted class, spatial and anatomical, k, j, i)."""
        tokens, present_bs = of_present(self.encoder, volumes[:, :, None], present_bs), sent(present_bs, volumes.device)
        if prompts is None:
            return (self.twin(tokens, present_bs),) * 2
        spatial, anatomical = (prompts[:, :, :, kind].flatten(0, 2)[:, None] for kind in range(2))
        queries = (
            self.encoder(anatomical) if self.anatomical is None else self.anatomical(self.encoder.patches(anatomical)),
            self.spatial(patches := self.encoder.patches(spatial)),
        )
        placed = tuple(
            (query + self.encoder.positions.to(query.dtype)).unflatten(0, prompts.shape[:3]) for query in queries
        )
        # The paper's network has no twin, so there it must not shape the encoder.
        twin = self.twin(tokens if self.config.focus else tokens.detach(), present_bs)
        return self.aggregator(tokens, present_bs, placed, patches.mean(dim=3).unflatten(0, prompts.shape[:3])), twin

    def hot_parts(self) -> list[nn.Module]:
        return [self.encoder.blocks]
