"""The paper's network: Swin's four stages, then the category decoder, in one look at the whole image."""

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.swin_transformer import checkpoint_filter_fn
from torch import Tensor

from ..config import BiradsConfig
from ..network import Network
from ..pretrained import pretrained_weights
from .decoder import CategoryDecoder, Verdict

SIDE, _STRIDE = 224, 32


def as_photograph(grey: Tensor) -> Tensor:
    """(batch, 1, row, column) from 0 to 1, as ImageNet's networks expect it."""
    mean, spread = (grey.new_tensor(values).view(3, 1, 1) for values in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
    return (grey - mean) / spread


class BiradsNetwork(Network):
    knows_pathology: Tensor

    def __init__(self, config: BiradsConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("knows_pathology", torch.tensor(False))


class OneLook(BiradsNetwork):
    def __init__(self, config: BiradsConfig, categories: int) -> None:
        super().__init__(config)
        self.encoder = timm.create_model(config.encoder, num_classes=0)
        self.decoder = CategoryDecoder(config, self.encoder.num_features, (SIDE // _STRIDE) ** 2, categories)

    def load_pretrained(self) -> None:
        weights = checkpoint_filter_fn(pretrained_weights(self.config.encoder), self.encoder)
        self.encoder.load_state_dict({name: weights[name] for name in self.encoder.state_dict()})

    def tokens(self, pictures: Tensor) -> Tensor:
        return self.encoder.forward_features(as_photograph(pictures)).flatten(1, 2)

    def forward(self, pictures: Tensor) -> Verdict:
        return self.decoder(self.tokens(pictures))
