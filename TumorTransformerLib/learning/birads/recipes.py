"""The BI-RADS model's recipes. Its paper gives no schedule and no ablations. Needs no torch."""

from dataclasses import replace

from ...models.config import BiradsConfig
from ..recipes import Recipe, Schedule

_QUICK = Recipe(
    "quick",
    BiradsConfig(
        encoder="vit_small_patch14_dinov2.lvd142m",
        encoder_depth=9,
        side=196,
        second_look=True,
        width=48,
        heads=3,
        mlp_ratio=2.0,
        token_dropout=0.3,
    ),
    Schedule(
        epochs=20,
        least_steps=400,
        warmup=0.1,
        batch_size=16,
        learning_rate=4e-3,
        final_rate_share=0.0,
        label_smoothing=0.1,
        gradient_limit=1.0,
        rotation_degrees=5.0,
    ),
    blend=False,
)
_FULL = Recipe(
    "full",
    replace(_QUICK.network, encoder_depth=12, side=280),
    replace(_QUICK.schedule, epochs=40, least_steps=1000),
    blend=False,
)
_PAPER = Recipe(
    "paper",
    BiradsConfig(),
    Schedule(epochs=100, batch_size=16, encoder_rate_share=0.5, gradient_limit=1.0, rotation_degrees=5.0),
    as_published=True,
    blend=False,
)
RECIPES = {recipe.name: recipe for recipe in (_QUICK, _FULL, _PAPER)}
ABLATIONS: dict[str, dict[str, object]] = {}
