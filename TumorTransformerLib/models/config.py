"""The shapes of the networks. The defaults are the papers', and their ablations are changes to them."""

from dataclasses import dataclass
from typing import ClassVar, Literal

Order = Literal["CNH", "CHN", "NCH", "NHC", "HCN", "HNC"]
Level = Literal["attention", "mean"]
# What PG3D-ViT's encoder must be, to take ImageNet's ViT-Tiny weights.
IMAGENET_SHAPE = {"stem": 0, "width": 192, "heads": 3, "mlp_ratio": 4.0}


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


@dataclass(frozen=True)
class PG3DConfig:
    LAYOUT: ClassVar[str] = "volume"
    voxels: int = 0
    """How many a crop may have, in the cohort's own proportions. 0 is the paper's 16 slices of 128 x 128."""
    slab: int = 1
    """How many slices a token spans."""
    stem: int = 0
    """The channels of a convolutional stem in place of linear patches. It needs slabs of 4."""
    width: int = 96
    depth: int = 8
    heads: int = 6
    mlp_ratio: float = 4.0
    pretraining: Literal["mae", "imagenet", "none"] = "mae"
    pretraining_epochs: int = 40
    mask_ratio: float = 0.75
    decoder_width: int = 128
    decoder_depth: int = 4
    prompt: Literal["difference", "organ", "none"] = "difference"
    fusion: Literal["attention", "concatenation"] = "attention"
    encode_prompt: bool = True
    """The anatomical prompt goes through the encoder. Otherwise its patches are only projected."""
    focus: bool = False
    """Pool by learned weights that the prompt steers, and keep a path from the tokens past the cross-attention."""
    references: Literal["patients", "averages"] = "patients"
    keep_patients: bool = False
    """The user's consent to a model that holds patients' images."""
    drawn: int = 20
    kept: int = 5
    top_share: float = 0.05
    window: int = 3
    window_share: float = 1 / 3
    anatomy: Literal["negative", "positive"] = "negative"
    mirror: bool = False
    """A volume may be mirrored to match the others, as a left knee to right ones."""
    symmetry: Literal["found", "none"] = "none"
    """Train and predict under the flips and turns that leave the training cohort's mean unchanged."""
    symmetric_epochs: int = 0
    """The least for a cohort with eight or more such views, which take longer to learn and to overfit."""
    zoom: float = 0.0

    @property
    def encoder(self) -> str | None:
        """The pretrained weights that it needs, as for the other networks."""
        return "vit_tiny_patch16_224.augreg_in21k_ft_in1k" if self.pretraining == "imagenet" else None


@dataclass(frozen=True)
class BiradsConfig:
    LAYOUT: ClassVar[str] = "picture"
    encoder: str = "swin_tiny_patch4_window7_224.ms_in1k"
    encoder_depth: int = 12
    """For a ViT, how many blocks are kept. Swin keeps its four stages."""
    side: int = 224
    """For a ViT, the pixels along each look."""
    second_look: bool = False
    """With a frozen ViT, find the nodule in the whole image, then judge an enlarged window on it."""
    width: int = 256
    heads: int = 8
    mlp_ratio: float = 4.0
    context_depth: int = 3
    decoder_depth: int = 3
    token_dropout: float = 0.0
