"""RadioFormer's recipes, and the ablations of its paper. Needs no torch."""

from dataclasses import replace

from ...models.config import RadioFormerConfig
from ..recipes import Recipe, Schedule

_QUICK = Recipe(
    "quick",
    RadioFormerConfig(
        encoder_depth=3,
        frozen=True,
        token_width=32,
        token_dropout=0.3,
        cues=True,
        width=32,
        heads=4,
        mlp_ratio=2.0,
        level2_depth=1,
        level3_depth=1,
        members=3,
    ),
    Schedule(
        epochs=40,
        least_steps=200,
        warmup=0.1,
        batch_size=16,
        learning_rate=3e-3,
        final_rate_share=0.0,
        weight_decay=0.1,
        label_smoothing=0.1,
        gradient_limit=1.0,
        sequence_dropout=0.1,
    ),
)
_FULL = Recipe(
    "full",
    replace(_QUICK.network, encoder_depth=6, frozen=False),
    replace(_QUICK.schedule, epochs=80, least_steps=400, encoder_rate_share=0.007),
)
_PAPER = Recipe("paper", RadioFormerConfig(), Schedule(), as_published=True, blend=False)
RECIPES = {recipe.name: recipe for recipe in (_QUICK, _FULL, _PAPER)}


ABLATIONS = {
    "mean for level 2": {"level2": "mean"},
    "mean for level 3": {"level3": "mean"},
    **{f"order {order}": {"order": order} for order in ("CHN", "NCH", "NHC", "HCN", "HNC")},
}
