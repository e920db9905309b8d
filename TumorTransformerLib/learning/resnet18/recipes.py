"""The baseline's recipes. They are ordinary settings, not tuned to any cohort. Needs no torch."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from pydantic import PositiveInt

from ..recipes import Recipe, Schedule


@dataclass(frozen=True)
class ResNetConfig:
    LAYOUT: ClassVar[str] = "volume"
    encoder: Literal["resnet18.a1_in1k"] = "resnet18.a1_in1k"
    voxels: int = 48**3
    side: int = 64
    """The pixels along a slice. A 2D image gets twice as many."""
    slices: PositiveInt = 6
    """A crop is averaged into this many."""


_QUICK = Recipe(
    "quick",
    ResNetConfig(),
    Schedule(
        epochs=12,
        least_steps=100,
        warmup=0.1,
        batch_size=16,
        learning_rate=1e-3,
        final_rate_share=0.0,
        label_smoothing=0.1,
        sequence_dropout=0.1,
        rotation_degrees=10.0,
    ),
    blend=False,
)
_FULL = replace(
    _QUICK,
    name="full",
    network=ResNetConfig(voxels=96**3, side=112, slices=16),
    schedule=replace(_QUICK.schedule, epochs=50, least_steps=500, learning_rate=5e-4),
)
# The papers' intensities, so that it is a fair match for their recipes.
_PAPER = replace(_FULL, name="paper", as_published=True, schedule=replace(_FULL.schedule, sequence_dropout=0.0))
RECIPES = {recipe.name: recipe for recipe in (_QUICK, _FULL, _PAPER)}
ABLATIONS: dict[str, dict[str, object]] = {}
