"""The peer: the paper's network in plain timm."""

import timm
import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn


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
