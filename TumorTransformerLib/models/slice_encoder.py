"""Level 1: one shared ViT reads every image of three adjacent slices."""

from collections.abc import Callable

import timm
import torch
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor, nn
from torch.nn import functional

from ..errors import InputError
from ..imaging.crop_geometry import WINDOW_SHAPE
from .config import RadioFormerConfig
from .cues import CUE_COUNT, PATCH, patch_cues
from .network import Network, load_pretrained
from .transfers import of_present, sent

SLICES = WINDOW_SHAPE[0] - 2
SIDE = WINDOW_SHAPE[1] // PATCH

# Few enough for a block's activations to stay in a processor's cache.
_IMAGES_AT_ONCE_ON_CPU = 48
_TEXTURES = 192


class SliceEncoder(Network):
    def __init__(self, config: RadioFormerConfig) -> None:
        super().__init__()
        self.config = config
        architecture = config.encoder.partition(".")[0]
        # A name with a prefix would make timm fetch a description from the network.
        if not (
            timm.is_model(architecture) and architecture.startswith(("vit_", "deit_")) and "patch16" in architecture
        ):
            raise InputError(f"{config.encoder} is not a ViT with 16-pixel patches.", "Name one of timm's.")
        self.vit = timm.create_model(
            architecture,
            img_size=WINDOW_SHAPE[1],
            num_classes=0,
            global_pool="",
            depth=config.encoder_depth,
            weight_init="skip",
        )
        self.projection = None
        if config.token_width:
            self.vit.norm = nn.LayerNorm(self.vit.embed_dim, elementwise_affine=False)
            self.projection = nn.Linear(self.vit.embed_dim, config.token_width, bias=False)
            self.register_buffer("centre", torch.zeros(SIDE * SIDE, self.vit.embed_dim))
        self.feature_width = config.token_width or int(self.vit.embed_dim)
        self.token_width = self.feature_width + CUE_COUNT * config.cues

    @classmethod
    def pretrained(cls, config: RadioFormerConfig) -> "SliceEncoder":
        encoder = cls(config)
        load_pretrained(encoder.vit, config.encoder, checkpoint_filter_fn)
        if encoder.projection is not None:
            encoder._fit_projection(encoder.projection)
        return encoder

    def forward(self, windows_bchw: Tensor, present_bc: Tensor) -> Tensor:
        """(batch, sequence, slice, patch, channel). The windows' last channel is the lesion."""
        images, lesion = windows_bchw[:, :-1], windows_bchw[:, -1]
        tokens = of_present(self._tokens, images, present_bc)
        if not self.config.cues:
            return tokens
        with torch.autocast(images.device.type, enabled=False):
            return torch.cat([tokens, patch_cues(images, lesion, sent(present_bc, images.device))], dim=-1)

    def _tokens(self, windows: Tensor) -> Tensor:
        # Cast first, since each slice is then copied three times.
        triples = windows.to(self.vit.pos_embed.dtype).unfold(1, 3, 1).permute(0, 1, 4, 2, 3).flatten(0, 1)
        features = self._features(triples)
        if self.projection is not None:
            features = self.projection(features - self.centre)
        return features.unflatten(0, (-1, SLICES)).float()

    def _features(self, images: Tensor) -> Tensor:
        on_cpu = images.device.type == "cpu"
        for block in self.vit.blocks:
            # On 50 tokens, the CPU's fused attention takes twice as long as two plain products.
            block.attn.fused_attn = not on_cpu
        in_cache = on_cpu and not torch.is_grad_enabled()
        chunks = images.split(_IMAGES_AT_ONCE_ON_CPU if in_cache else len(images))
        return torch.cat([self.vit(chunk)[:, self.vit.num_prefix_tokens :] for chunk in chunks]).float()

    @torch.no_grad()
    def _fit_projection(self, projection: nn.Linear) -> None:
        """The main directions of generated textures, so that no patient's data shapes a shared encoder."""
        features = self._features(_textures())
        self.centre = features.mean(dim=0)  # per position, which removes the position embedding
        centred = (features - self.centre).flatten(0, 1).double()
        variances, directions = (part[..., -projection.out_features :] for part in torch.linalg.eigh(centred.T.cov()))
        # A direction's sign is arbitrary, and must not be left to a machine's rounding.
        directions = directions * directions.take_along_dim(directions.abs().argmax(dim=0)[None], dim=0).sign()
        projection.weight.copy_(directions.T / (2 * variances.mean().sqrt()))


def _textures() -> Tensor:
    """Blobs and grain at many scales, in the range of scaled scans."""
    generator = torch.Generator().manual_seed(0)

    def each(draw: Callable[..., Tensor]) -> Tensor:
        return draw(_TEXTURES, 1, 1, 1, generator=generator)

    images = 0.3 + 0.4 * each(torch.randn)
    for cells in (3, 6, 12, 28, 56, 112):
        noise = torch.randn(_TEXTURES, 1, 2, cells, cells, generator=generator)
        layer = functional.interpolate(noise, (3, *WINDOW_SHAPE[1:]), mode="trilinear", align_corners=True)[:, 0]
        layer = 0.8 * torch.tanh(6 * each(torch.rand) * layer - 1) if cells < 28 else 0.25 * layer
        images = images + layer * each(torch.rand) ** 2
    return images
