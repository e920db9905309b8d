"""RadioFormer (Bai and Xia, MICCAI 2025): slices, then sequences, then the volume."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from . import chance
from .config import RadioFormerConfig
from .cues import CUE_COUNT, attention_prior
from .network import Network
from .slice_encoder import SliceEncoder
from .stages import Concatenation, Mean, Summary
from .transfers import sent

_AXES = "CHN"  # as they lie in the tokens, after the batch


class Reading(NamedTuple):
    logits: Tensor  # (member, batch, class)
    attention: Tensor  # (batch, slice, patch)


class Head(nn.Module):
    """Levels 2 and 3."""

    def __init__(self, config: RadioFormerConfig, sequences: int, token_width: int, classes: int) -> None:
        super().__init__()
        self.stages = nn.ModuleDict()
        width = token_width
        for axis in config.order:
            stage: Mean | Concatenation | Summary
            if (config.level3 if axis == "H" else config.level2) == "mean":
                stage = Mean(width)
            elif axis == "C":
                stage = Concatenation(sequences, width, config)
            else:
                stage = Summary(width, config.level3_depth if axis == "H" else config.level2_depth, config)
            self.stages[axis], width = stage, stage.width
        self.norm = nn.Identity() if config.cues else nn.LayerNorm(width)
        self.classifier = nn.Linear(width, classes)
        nn.init.zeros_(self.classifier.bias)
        nn.init.normal_(self.classifier.weight, std=0.001 if config.cues else 0.02)

    def forward(self, tokens: Tensor, prior: Tensor | None, present_bc: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens are (batch, sequence, slice, patch, channel). A reduced axis stays, with length one."""
        attention = tokens.new_ones(())
        for axis, stage in self.stages.items():
            dim = 1 + _AXES.index(axis)
            shape = tokens.shape[:-1]
            kept = present_bc[..., None, None] if axis == "C" else present_bc.new_ones(())
            reduced = stage(
                _grouped(tokens, dim),
                None if prior is None else _grouped(prior.expand(*shape, -1), dim),
                _grouped(kept.expand(shape)[..., None], dim)[..., 0],
            )
            others = shape[:dim] + shape[dim + 1 :]
            tokens = reduced.tokens.unflatten(0, others).unsqueeze(dim)
            prior = None if reduced.prior is None else reduced.prior.unflatten(0, others).unsqueeze(dim)
            attention = attention * reduced.weights.detach().unflatten(0, others).movedim(-1, dim)
        return self.classifier(self.norm(tokens.flatten(1))), attention.sum(dim=1)


class RadioFormer(Network):
    typical_size: Tensor

    def __init__(self, encoder: SliceEncoder, sequences: int, classes: int) -> None:
        super().__init__()
        self.config = config = encoder.config
        self.encoder = encoder.requires_grad_(not config.frozen)
        self.shared = ("encoder.",) * config.frozen
        width = encoder.token_width + config.cues
        self.heads = nn.ModuleList(Head(config, sequences, width, classes) for _ in range(config.members))
        self.register_buffer("typical_size", torch.zeros(()))

    def forward(self, tokens: Tensor, present_bc: Tensor, size_b: Tensor, prior: Tensor | None = None) -> Reading:
        """From the encoder's tokens. `size_b` is log10 of the volume in cubic mm, NaN where unknown."""
        present_bc, size_b = sent(present_bc, tokens.device), sent(size_b, tokens.device)
        if self.config.cues:
            prior = self.prior(tokens, present_bc) if prior is None else prior
            size = (size_b - self.typical_size).nan_to_num()[:, None, None, None, None]
            tokens = torch.cat([self._dropped(tokens), size.expand(*tokens.shape[:-1], 1)], dim=-1)
        logits, attention = zip(*(head(tokens, prior, present_bc) for head in self.heads), strict=True)
        return Reading(torch.stack(logits).float(), torch.stack(attention).float().mean(dim=0))

    def prior(self, tokens: Tensor, present_bc: Tensor) -> Tensor | None:
        if not self.config.cues:
            return None
        return attention_prior(tokens[..., -CUE_COUNT:].detach(), sent(present_bc, tokens.device), self.config.heads)

    def hot_parts(self) -> list[nn.Module]:
        return [self.encoder.vit, *self.heads]

    def _dropped(self, tokens: Tensor) -> Tensor:
        """Drop whole encoder channels: they, not the cues, are rich enough to memorise a small cohort."""
        if not self.training or not self.config.token_dropout:
            return tokens
        keep = chance.survivors(self.config.token_dropout, *tokens.shape[:2], 1, 1, self.encoder.feature_width)
        return tokens * sent(nn.functional.pad(keep, (0, CUE_COUNT), value=1.0), tokens.device)


def _grouped(values: Tensor, dim: int) -> Tensor:
    """(group, item, channel), with the items taken along `dim`."""
    return values.movedim(dim, -2).flatten(0, -3)
