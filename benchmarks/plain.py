"""The peer: the paper's network in plain timm, and its way of loading cases."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from scipy import ndimage
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.utils.data import Dataset


class PlainRadioFormer(nn.Module):
    """The paper's network as anyone would write it from the paper."""

    def __init__(self, sequences: int, classes: int) -> None:
        super().__init__()
        self.vit = timm.create_model("vit_small_patch16_224", img_size=112, num_classes=0)
        self.fuse = nn.Linear(sequences * 384, 384, bias=False)
        self.norms = nn.ModuleList(nn.LayerNorm(384) for _ in range(3))
        self.tokens = nn.Parameter(0.02 * torch.randn(2, 384))
        self.levels = nn.ModuleList(nn.Sequential(*(Block(384, 6) for _ in range(depth))) for depth in (2, 4))
        self.classifier = nn.Linear(384, classes)

    def forward(self, windows_bchw: Tensor) -> Tensor:
        batch, sequences = windows_bchw.shape[:2]
        images = windows_bchw.unfold(2, 3, 1).permute(0, 1, 2, 5, 3, 4).flatten(0, 2)
        tokens = self.vit.forward_features(images)[:, 1:].view(batch, sequences, 12, 49, 384)
        tokens = self.fuse(tokens.permute(0, 2, 3, 1, 4).flatten(3)).flatten(0, 1)
        for norm, token, level in zip(self.norms, self.tokens, self.levels, strict=False):
            tokens = level(torch.cat([norm(tokens), token.expand(len(tokens), 1, -1)], dim=1))[:, -1]
            tokens = tokens.view(batch, -1, 384)
        return self.classifier(self.norms[2](tokens[:, 0]))


class PlainCases(Dataset):
    """The paper's loading: each sample is read from its files, flipped, rotated with scipy and cut."""

    def __init__(self, files: Sequence[Sequence[Path]], length: int) -> None:
        self._files, self._length = files, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, number: int) -> tuple[Tensor, int]:
        random = np.random.default_rng(number)
        crops = np.stack([np.load(path) for path in self._files[number % len(self._files)]])
        first, row, column = random.integers([3, 17, 17])
        window = crops[:, first : first + 14, row : row + 112, column : column + 112]
        window = np.flip(window, [axis for axis in (1, 2, 3) if random.random() < 0.5])
        turned = ndimage.rotate(window, random.uniform(-45, 45), axes=(2, 3), reshape=False, order=1)
        return torch.from_numpy(turned), number % 2
