"""ResNet-18 on each slice, with the sequences as its channels and the slices' logits averaged."""

import timm
import torch
from timm.models import adapt_input_conv
from torch import Tensor, nn
from torch.nn import functional

from .network import Network
from .pretrained import pretrained_weights


class ResNet18(Network):
    def __init__(self, sequences: int, classes: int, slices: int, side: int) -> None:
        super().__init__()
        self._slices, self._side, self._sequences = slices, side, sequences
        self.encoder = timm.create_model("resnet18", in_chans=sequences, num_classes=0)
        self.head = nn.Linear(512, classes)

    def load_pretrained(self, name: str) -> None:
        weights = {key: value for key, value in pretrained_weights(name).items() if not key.startswith("fc.")}
        # No sequence is red or green, so each gets an equal part of the filters for grey.
        grey = adapt_input_conv(1, weights["conv1.weight"]) / self._sequences
        self.encoder.load_state_dict(weights | {"conv1.weight": grey.repeat(1, self._sequences, 1, 1)})

    def slices(self, volumes_bckji: Tensor) -> Tensor:
        """(batch, slice, sequence, row, column)."""
        depth = volumes_bckji.shape[2]
        side = self._side * (2 if depth == 1 else 1)
        slabs = [slab.float().mean(dim=2) for slab in volumes_bckji.tensor_split(min(self._slices, depth), dim=2)]
        planes = torch.stack(slabs, dim=1)
        resized = functional.interpolate(planes.flatten(0, 1), (side, side), mode="bilinear")
        return resized.unflatten(0, planes.shape[:2])

    def forward(self, slices_bscji: Tensor) -> Tensor:
        features = self.encoder(slices_bscji.flatten(0, 1).contiguous(memory_format=torch.channels_last))
        return self.head(features.unflatten(0, slices_bscji.shape[:2]).mean(dim=1)).float()
