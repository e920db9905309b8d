"""The shape of a RadioFormer. The defaults are the paper's; its ablations are changes to them."""

from dataclasses import dataclass
from typing import Literal

Order = Literal["CNH", "CHN", "NCH", "NHC", "HCN", "HNC"]
Level = Literal["attention", "mean"]


@dataclass(frozen=True)
class RadioFormerConfig:
    encoder: str = "vit_small_patch16_224.augreg_in21k_ft_in1k"
    encoder_depth: int = 12
    frozen: bool = False
    """Level 1 is not trained, so its tokens are computed once and all folds share it."""
    token_width: int = 0
    """Project level 1's tokens onto this many directions. 0 keeps them whole."""
    token_dropout: float = 0.0
    cues: bool = False
    """Give tokens their intensities and the lesion's size, and start attention on the lesion."""
    width: int = 384
    heads: int = 6
    mlp_ratio: float = 4.0
    level2_depth: int = 2
    level3_depth: int = 4
    level2: Level = "attention"
    level3: Level = "attention"
    order: Order = "CNH"
    """The order in which sequences (C), patches (N) and slices (H) are reduced."""
    members: int = 1
    """Copies of levels 2 and 3, trained side by side from different starts and averaged."""
