"""The paper's network: Swin's four stages, then the category decoder, in one look at the whole image."""

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import DropPath
from timm.models.swin_transformer import checkpoint_filter_fn
from torch import Tensor

from ..chance import CaseDropout
from ..config import BiradsConfig
from ..network import Network, load_pretrained
from ..transfers import sent
from .decoder import CategoryDecoder, Verdict

SIDE, _STRIDE = 224, 32


def as_photograph(grey: Tensor) -> Tensor:
    """(batch, 1, row, column) from 0 to 1, as ImageNet's networks expect it."""
    mean, spread = sent(torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD], dtype=grey.dtype), grey.device)
    return (grey - mean[:, None, None]) / spread[:, None, None]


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
        for name, module in list(self.encoder.named_modules()):
            if isinstance(module, DropPath):
                self.encoder.set_submodule(name, CaseDropout(module.drop_prob))
        self.decoder = CategoryDecoder(config, self.encoder.num_features, (SIDE // _STRIDE) ** 2, categories)

    def load_pretrained(self) -> None:
        load_pretrained(self.encoder, self.config.encoder, checkpoint_filter_fn)

    def tokens(self, pictures: Tensor) -> Tensor:
        return self.encoder.forward_features(as_photograph(pictures)).flatten(1, 2)

    def forward(self, pictures: Tensor) -> Verdict:
        return self.decoder(self.tokens(pictures))
