"""PG3D-ViT's recipes, and the ablations of its paper. Needs no torch."""

from dataclasses import replace

from ...models.config import PG3DConfig
from ..recipes import Recipe, Schedule

_QUICK = Recipe(
    "quick",
    PG3DConfig(
        voxels=32**3,
        slab=4,
        stem=16,
        width=48,
        depth=1,
        heads=2,
        mlp_ratio=2.0,
        pretraining_epochs=3,
        decoder_width=32,
        decoder_depth=1,
        encode_prompt=False,
        focus=True,
        references="averages",
        drawn=8,
        kept=3,
        mirror=True,
        symmetry="found",
        symmetric_epochs=45,
    ),
    Schedule(
        epochs=15,
        least_steps=600,
        warmup=0.1,
        batch_size=32,
        learning_rate=4e-3,
        final_rate_share=0.0,
        label_smoothing=0.1,
        sequence_dropout=0.1,
        rotation_degrees=0.0,
    ),
    blend=False,
)
_FULL = Recipe(
    "full",
    replace(
        _QUICK.network,
        voxels=64**3,
        stem=32,
        width=96,
        depth=2,
        heads=4,
        pretraining_epochs=10,
        decoder_width=64,
        symmetric_epochs=150,
    ),
    replace(_QUICK.schedule, epochs=30, least_steps=1000, learning_rate=2e-3),
    blend=False,
)
_PAPER = Recipe(
    "paper",
    PG3DConfig(),
    Schedule(epochs=40, warmup=0.0, learning_rate=4e-5, final_rate_share=1.0, weight_decay=0.01, rotation_degrees=0.0),
    as_published=True,
    blend=False,
)
RECIPES = {recipe.name: recipe for recipe in (_QUICK, _FULL, _PAPER)}
ABLATIONS = {
    "natural-image weights": {"pretraining": "imagenet"},
    "no prompt": {"prompt": "none"},
    "organ-wide prompt": {"prompt": "organ"},
    "concatenation": {"fusion": "concatenation"},
}
