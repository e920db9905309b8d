"""The single-channel ViT that reads slices, and the masked autoencoder that pretrains it."""

import math
from collections.abc import Callable
from functools import partial

import torch
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from .. import chance
from ..config import PG3DConfig
from ..network import Network, small_block
from ..pretrained import pretrained_weights
from ..transfers import sent

PATCH = 4
_DECODER_HEADS = 4


class Encoder(nn.Module):
    """(batch, 1, k, j, i) to (batch, slab, patch, channel). Attention stays within a slab."""

    def __init__(self, config: PG3DConfig, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.patch = (min(config.slab, shape[0]), PATCH, PATCH)
        self.grid = tuple(length // step for length, step in zip(shape, self.patch, strict=True))
        self.stem = _stem(config, shape[0] == 1) if config.stem else self.projection(config.width)
        self.positions = nn.Parameter(0.02 * torch.randn(self.grid[1] * self.grid[2], config.width))
        # Behind a stem, blocks start close to doing nothing.
        block = partial(_block(config), qkv_bias=True, init_values=0.1 if config.stem else None)
        blocks = [block(config.width, config.heads, config.mlp_ratio) for _ in range(config.depth)]
        self.blocks = nn.Sequential(*blocks, nn.Identity() if config.stem else nn.LayerNorm(config.width))

    def projection(self, width: int) -> nn.Conv3d:
        return nn.Conv3d(1, width, self.patch, self.patch)

    def forward(self, volumes: Tensor, visible: Tensor | None = None) -> Tensor:
        """`visible` is (batch, slab, some), the only patches that are read."""
        tokens = self.stem(volumes.contiguous(memory_format=torch.channels_last_3d)).movedim(1, -1).flatten(2, 3)
        tokens = tokens + self.positions.to(tokens.dtype)
        if visible is not None:
            tokens = tokens.take_along_dim(visible[..., None], dim=2)
        return self.blocks(tokens.flatten(0, 1)).unflatten(0, tokens.shape[:2])

    def patches(self, volumes: Tensor) -> Tensor:
        """(batch, slab, patch, voxel)."""
        sizes = [size for pair in zip(self.grid, self.patch, strict=True) for size in pair]
        return volumes.reshape(-1, *sizes).permute(0, 1, 3, 5, 2, 4, 6).flatten(4).flatten(2, 3)

    def load_imagenet(self, name: str) -> None:
        weights = pretrained_weights(name)
        grey = functional.adaptive_avg_pool2d(weights["patch_embed.proj.weight"].sum(dim=1, keepdim=True), PATCH)
        state = {key: weights[key] for key in self.state_dict() if key in weights}
        state |= {f"blocks.{len(self.blocks) - 1}.{part}": weights[f"norm.{part}"] for part in ("weight", "bias")}
        state["stem.weight"] = grey[:, :, None].expand(-1, -1, *self.patch) * (16 / PATCH) ** 2 / self.patch[0]
        state["stem.bias"] = weights["patch_embed.proj.bias"]
        state["positions"] = resample_abs_pos_embed(weights["pos_embed"], list(self.grid[1:]))[0, 1:]
        self.load_state_dict(state)


class MaskedAutoencoder(Network):
    def __init__(self, config: PG3DConfig, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.encoder, self._mask_ratio, width = Encoder(config, shape), config.mask_ratio, config.decoder_width
        self.narrow = nn.Linear(config.width, width)
        self.positions = nn.Parameter(0.02 * torch.randn(len(self.encoder.positions), width))
        self.decoder = nn.Sequential(
            *(
                _block(config)(width, _DECODER_HEADS, config.mlp_ratio, qkv_bias=True)
                for _ in range(config.decoder_depth)
            ),
            nn.LayerNorm(width),
            nn.Linear(width, math.prod(self.encoder.patch)),
        )

    def forward(self, volumes: Tensor) -> Tensor:
        """The mean squared error on the hidden patches."""
        encoder, count = self.encoder, len(self.positions)
        order = sent(chance.uniform(len(volumes), encoder.grid[0], count), volumes.device).argsort(dim=2)
        visible = order[..., : max(1, min(count - 1, round(count * (1 - self._mask_ratio))))]
        shown = volumes.new_zeros(order.shape).scatter(2, visible, 1.0)
        # A stem sees past its own patch, so the hidden voxels themselves must go.
        masked = volumes * functional.interpolate(shown.view(-1, 1, *encoder.grid), volumes.shape[2:])
        known = self.narrow(encoder(masked, visible))
        tokens = known.new_zeros(*order.shape, known.shape[-1]).scatter(2, visible[..., None].expand_as(known), known)
        restored = self.decoder((tokens + self.positions).flatten(0, 1)).unflatten(0, order.shape[:2])
        errors = (restored.float() - encoder.patches(volumes)).square().mean(dim=3)
        return (errors * (1 - shown)).sum() / (1 - shown).sum().clamp(min=1)

    def hot_parts(self) -> list[nn.Module]:
        return [self.encoder.blocks, self.decoder]


def _block(config: PG3DConfig) -> Callable[..., Block]:
    return small_block if config.voxels else Block


def _stem(config: PG3DConfig, flat: bool) -> nn.Sequential:
    """Four convolutions that step one patch in all. A picture can afford its first at full size."""
    base = config.stem
    plan = (
        [(2 * base, 1), (2 * base, 2), (4 * base, 1), (config.width, 2)]
        if flat
        else [(base, 2), (2 * base, 2), (2 * base, 1), (config.width, 1)]
    )
    layers: list[nn.Module] = []
    for before, (after, step) in zip([1, *(channels for channels, _ in plan)], plan, strict=False):
        kernel, stride, padding = ((1, 3, 3), (1, step, step), (0, 1, 1)) if flat else ((3,) * 3, (step,) * 3, (1,) * 3)
        layers += [nn.Conv3d(before, after, kernel, stride, padding, bias=False), nn.BatchNorm3d(after), nn.ReLU(True)]
    return nn.Sequential(*layers)
