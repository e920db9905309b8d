"""The paper's transformer: an encoder over the image's tokens, and a decoder with one query for each category."""

from typing import NamedTuple

import torch
from timm.layers import Mlp
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from ..config import BiradsConfig


class Verdict(NamedTuple):
    logits: Tensor  # (batch, category)
    malignancy: Tensor  # (batch,), a logit
    boxes: Tensor  # (batch, category, 4)
    attention: Tensor  # (batch, token)


class _Layer(nn.Module):
    def __init__(self, config: BiradsConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.look = nn.MultiheadAttention(config.width, config.heads, batch_first=True)
        self.confer = Block(config.width, config.heads, config.mlp_ratio)

    def forward(self, queries: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        seen, attention = self.look(self.norm(queries), memory, memory)
        return self.confer(queries + seen), attention


class CategoryDecoder(nn.Module):
    def __init__(self, config: BiradsConfig, channels: int, tokens: int, categories: int) -> None:
        super().__init__()
        width = config.width
        self.narrow = nn.Linear(channels, width)
        self.positions = nn.Parameter(0.02 * torch.randn(tokens, width))
        blocks = (Block(width, config.heads, config.mlp_ratio) for _ in range(config.context_depth))
        self.context = nn.Sequential(*blocks, nn.LayerNorm(width))
        self.queries = nn.Parameter(torch.randn(categories, width))
        self.layers = nn.ModuleList(_Layer(config) for _ in range(config.decoder_depth))
        self.norm, self.box = nn.LayerNorm(width), Mlp(width, width, 4)
        self.score, self.malignancy = nn.Linear(width, 1), nn.Linear(width, 1)

    def forward(self, tokens: Tensor) -> Verdict:
        memory, queries = self.context(self.narrow(tokens) + self.positions), self.queries.expand(len(tokens), -1, -1)
        for layer in self.layers:
            queries, attention = layer(queries, memory)
        queries = self.norm(queries)
        centres, sizes = self.box(queries).float().sigmoid().split(2, dim=2)
        return Verdict(
            self.score(queries)[..., 0].float(),
            self.malignancy(queries.mean(dim=1))[:, 0].float(),
            torch.cat([centres - sizes / 2, centres + sizes / 2], dim=2),
            attention.float().mean(dim=1),
        )


def category_loss(logits: Tensor, labels: Tensor, ordered: bool, smoothing: float) -> Tensor:
    """Cross-entropy, and for ordered categories also that of each question 'is it above this one?'."""
    loss = functional.cross_entropy(logits, labels, label_smoothing=smoothing)
    if not ordered:
        return loss
    up_to, from_on = logits.logcumsumexp(dim=1), logits.flip(1).logcumsumexp(dim=1).flip(1)
    above = labels[:, None] > torch.arange(logits.shape[1] - 1, device=labels.device)
    return loss + functional.binary_cross_entropy_with_logits(from_on[:, 1:] - up_to[:, :-1], above.float())
