"""Ways to reduce one axis of the tokens. Three of them in a row make levels 2 and 3, or any ablation."""

from typing import NamedTuple

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from .config import RadioFormerConfig

_NEVER = -1e4


class Reduced(NamedTuple):
    tokens: Tensor  # (group, channel)
    prior: Tensor | None  # (group, head): logits that the next stage's attention starts from
    weights: Tensor  # (group, item): how much each item counted


class Mean(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, tokens_gic: Tensor, prior_gih: Tensor | None, kept_gi: Tensor) -> Reduced:
        weights = (kept_gi / kept_gi.sum(dim=1, keepdim=True)).to(tokens_gic.dtype)
        return Reduced((tokens_gic * weights[..., None]).sum(dim=1), _mean_prior(prior_gih, weights), weights)


class Concatenation(nn.Module):
    """The sequences' tokens at one place, side by side, through one linear layer."""

    def __init__(self, count: int, in_width: int, config: RadioFormerConfig) -> None:
        super().__init__()
        self.width = width = config.width
        self.linear = nn.Linear(count * in_width, width, bias=config.cues)
        # Whether two sequences agree at a place is not a linear function of them.
        self.relate = (
            nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)) if config.cues else None
        )

    def forward(self, tokens_gic: Tensor, prior_gih: Tensor | None, kept_gi: Tensor) -> Reduced:
        fused = self.linear((tokens_gic * kept_gi[..., None]).flatten(1))
        weights = kept_gi / kept_gi.sum(dim=1, keepdim=True)
        return Reduced(
            fused if self.relate is None else fused + self.relate(fused),
            _mean_prior(prior_gih, weights),
            weights,
        )


class Summary(nn.Module):
    """A learned token joins the items, passes transformer blocks with them, and alone goes on."""

    def __init__(self, in_width: int, depth: int, config: RadioFormerConfig) -> None:
        super().__init__()
        self.width = width = config.width
        self.entry = nn.Identity() if in_width == width else nn.Linear(in_width, width)
        # With cues, a token's size means something, so it is not normalised away.
        self.norm = nn.Identity() if config.cues else nn.LayerNorm(width)
        self.token = nn.Parameter(0.02 * torch.randn(width))
        self.blocks = nn.ModuleList(Block(width, config.heads, mlp_ratio=config.mlp_ratio) for _ in range(depth))

    def forward(self, tokens_gic: Tensor, prior_gih: Tensor | None, kept_gi: Tensor) -> Reduced:
        items = self.norm(self.entry(tokens_gic))
        tokens = torch.cat([self.token.to(items.dtype).expand(len(items), 1, -1), items], dim=1)
        *earlier, last = self.blocks
        for block in earlier:
            tokens = block(tokens)
        return self._summarise(last, tokens, prior_gih)

    def _summarise(self, block: Block, tokens: Tensor, prior_gih: Tensor | None) -> Reduced:
        """The last block, for the summary token alone.

        With one query, the key and value projections fold into that query and its result, so no
        other token is projected at all.
        """
        normed = block.norm1(tokens)
        to_query, to_key, to_value = block.attn.qkv.weight.view(3, block.attn.num_heads, -1, self.width)
        queries = torch.einsum("gc,hdc->ghd", normed[:, 0], to_query) * block.attn.scale
        logits = (normed @ torch.einsum("ghd,hdc->gch", queries, to_key)).float()
        if prior_gih is not None:
            logits = logits + nn.functional.pad(prior_gih, (0, 0, 1, 0), value=_NEVER)
        attention = logits.softmax(dim=1)
        values = torch.einsum("ghc,hdc->ghd", attention.mT.to(normed.dtype) @ normed, to_value)
        summary = tokens[:, 0] + block.attn.proj(values.flatten(1))
        prior = None if prior_gih is None else logits.logsumexp(dim=1)
        return Reduced(summary + block.mlp(block.norm2(summary)), prior, attention[:, 1:].mean(dim=2))


def _mean_prior(prior_gih: Tensor | None, weights_gi: Tensor) -> Tensor | None:
    return None if prior_gih is None else (prior_gih * weights_gi[..., None]).sum(dim=1)
