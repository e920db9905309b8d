"""Our network: find the nodule in the whole image, then outline and judge it in an enlarged window.

One frozen encoder serves both looks and all folds.
"""

import timm
import torch
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor, nn
from torch.nn import functional

from .. import chance
from ..config import BiradsConfig
from ..network import Network, load_pretrained, small_block
from ..transfers import sent
from .decoder import Verdict
from .published import BiradsNetwork, as_photograph

FINE = 3
"""An outline has this many pixels along a token's side."""
SIZES = 3
_REGIONS = 4
_OUTLINE_CHANNELS = 16


class FrozenEncoder(Network):
    def __init__(self, config: BiradsConfig) -> None:
        super().__init__()
        self.config, self.side = config, config.side
        self.vit = timm.create_model(config.encoder, img_size=config.side, depth=config.encoder_depth, num_classes=0)
        self.grid, self.channels = self.vit.patch_embed.grid_size[0], 2 * self.vit.embed_dim

    @classmethod
    def pretrained(cls, config: BiradsConfig) -> "FrozenEncoder":
        encoder = cls(config)
        load_pretrained(encoder.vit, config.encoder, checkpoint_filter_fn)
        return encoder

    def forward(self, pictures: Tensor) -> Tensor:
        """(batch, token, channel), from two depths. The last FINE x FINE channels are the token's own pixels."""
        tokens = self.vit._pos_embed(self.vit.patch_embed(as_photograph(pictures).to(self.vit.pos_embed.dtype)))
        middle = self.vit.blocks[: 2 * len(self.vit.blocks) // 3](tokens)
        last = self.vit.blocks[2 * len(self.vit.blocks) // 3 :](middle)
        features = [self.vit.norm(each)[:, self.vit.num_prefix_tokens :].float() for each in (middle, last)]
        return torch.cat([*features, self.folded(pictures)], dim=2)

    def folded(self, pictures: Tensor) -> Tensor:
        """(batch, 1, row, column) as (batch, token, FINE x FINE)."""
        small = functional.adaptive_avg_pool2d(pictures, FINE * self.grid)
        return functional.pixel_unshuffle(small, FINE).flatten(2).mT


def unfolded(pixels: Tensor) -> Tensor:
    return functional.pixel_shuffle(_as_picture(pixels), FINE)


class Outliner(nn.Module):
    """For each pixel, the logit of being nodule."""

    def __init__(self, config: BiradsConfig, channels: int, tokens: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(channels, config.width)
        self.positions = nn.Parameter(torch.zeros(tokens, config.width))
        self.context = small_block(config.width, config.heads, config.mlp_ratio)
        self.coarse = _convolution(config.width, _OUTLINE_CHANNELS - 1)
        fine = (_convolution(_OUTLINE_CHANNELS, _OUTLINE_CHANNELS) for _ in range(2))
        self.fine = nn.Sequential(*fine, nn.Conv2d(_OUTLINE_CHANNELS, 1, 1))

    def forward(self, features: Tensor, pixels: Tensor) -> Tensor:
        coarse = self.coarse(_as_picture(self.context(self.narrow(features) + self.positions)))
        enlarged = functional.interpolate(coarse, scale_factor=FINE, mode="bilinear")
        joined = torch.cat([enlarged, unfolded(pixels).to(enlarged.dtype)], dim=1)
        return self.fine(joined.contiguous(memory_format=torch.channels_last))[:, 0].float()


class TwoLooks(BiradsNetwork):
    centre: Tensor
    spread: Tensor

    def __init__(self, config: BiradsConfig, channels: int, grid: int, categories: int) -> None:
        super().__init__(config)
        self._grid = grid
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))
        self.finder, self.outliner = (Outliner(config, channels, grid**2) for _ in range(2))
        # Fitted in closed form: the categories' logits, then malignancy's.
        self.probe = nn.Linear(2 * _REGIONS * channels + SIZES, categories + 1).requires_grad_(False)

    def split(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The encoder's tokens as standardised features, and their pixels."""
        features, pixels = tokens[..., : len(self.centre)], tokens[..., len(self.centre) :]
        scale = (1 / self.spread).expand(len(tokens), 1, -1)
        if self.training:
            scale = scale * sent(chance.survivors(self.config.token_dropout, *scale.shape), scale.device)
        return torch.addcmul((-self.centre * scale).to(tokens.dtype), features, scale.to(tokens.dtype)), pixels

    def regions(self, features: Tensor, boxes: Tensor) -> Tensor:
        """Means over the nodule's core, its margin, the tissue behind it and the rest: (batch, region, channel)."""
        places = (torch.arange(self._grid, device=boxes.device) + 0.5) / self._grid
        centres, radii = (boxes[:, 2:] + boxes[:, :2]) / 2, (boxes[:, 2:] - boxes[:, :2]).abs() / 2
        x, y = ((places - centres[:, axis, None]) / radii[:, axis, None].clamp(min=1 / self._grid) for axis in range(2))
        radius = (x[:, None] ** 2 + y[..., None] ** 2).sqrt()
        core, within = torch.sigmoid(8 * (0.65 - radius)), torch.sigmoid(8 * (1.3 - radius))
        below = torch.sigmoid(8 * y[..., None]) * torch.sigmoid(8 * (1 - x[:, None].abs()))
        weights = torch.stack([core, within - core, (1 - within) * below, (1 - within) * (1 - below)], dim=1).flatten(2)
        return (weights / weights.sum(dim=2, keepdim=True).clamp(min=1e-3)).to(features.dtype) @ features

    def describe(self, features: Tensor, boxes: Tensor, sizes: Tensor) -> Tensor:
        """`features` and `boxes` are (batch, look, ...), each box in its look's window. `sizes` are the nodule's
        width and height in the picture."""
        regions, logs = self.regions(features.flatten(0, 1), boxes.flatten(0, 1)), sizes.clamp(min=1e-3).log()
        return torch.cat([regions.reshape(len(sizes), -1), logs, logs[:, :1] - logs[:, 1:]], dim=1)

    def judge(self, features: Tensor, boxes: Tensor, sizes: Tensor) -> Verdict:
        logits = self.probe(self.describe(features, boxes, sizes))
        return Verdict(logits[:, :-1], logits[:, -1], boxes[:, :1], logits[:, :0])


def _as_picture(tokens: Tensor) -> Tensor:
    side = round(tokens.shape[1] ** 0.5)
    return tokens.mT.unflatten(2, (side, side))


def _convolution(before: int, after: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU(True))
