"""A recipe is a network, its input and its training schedule. Needs no torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..errors import InputError, listing
from ..imaging.crop_geometry import CropSettings
from ..models.config import RadioFormerConfig


@dataclass(frozen=True)
class Schedule:
    """The defaults are the paper's."""

    epochs: int = 300
    least_steps: int = 0
    """A small cohort gets more epochs, until it has had this many updates."""
    warmup: float = 5 / 300
    batch_size: int = 4
    learning_rate: float = 1e-4
    final_rate_share: float = 0.1
    encoder_rate_share: float = 1.0
    weight_decay: float = 0.05
    label_smoothing: float = 0.0
    gradient_limit: float = 0.0
    sequence_dropout: float = 0.0
    rotation_degrees: float = 45.0


@dataclass(frozen=True)
class Recipe:
    name: str
    network: RadioFormerConfig
    schedule: Schedule
    as_published: bool = False
    """The paper's crops and scaling, and every sequence required."""
    blend: bool = True
    """Join the measurement model's opinion to the network's."""
    model: str = "radioformer"

    @property
    def rehearsed(self) -> RadioFormerConfig:
        """The network without whatever training comes before its main schedule."""
        return self.network

    @property
    def pretraining_share(self) -> float:
        """How long that takes, against the main schedule."""
        return 0.0

    def reads(self, crops: CropSettings) -> bool:
        return (crops.as_published, crops.layout) == (self.as_published, "window")

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Recipe":
        try:
            recipe = TypeAdapter(cls).validate_python(content)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"The setting {first['loc'][-1]} cannot be '{first['input']}'.", f"{first['msg']}."
            ) from error
        _check_ranges(recipe)
        return recipe

    def with_settings(self, settings: Mapping[str, object]) -> "Recipe":
        content = asdict(self)
        homes = {name: part for part in (content["network"], content["schedule"]) for name in part} | {"blend": content}
        for name, value in settings.items():
            if name not in homes:
                raise InputError(f"There is no setting {name}.", f"Choose from {listing(homes, len(homes))}.")
            homes[name][name] = value
        if "epochs" in settings and "least_steps" not in settings:
            content["schedule"]["least_steps"] = 0
        return Recipe.from_json(content)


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


def recipe_named(model: str, name: str) -> Recipe:
    """`auto` stands for `quick` here: `quick` and `full` read the same crops, and `train` chooses between them."""
    if model != "radioformer":
        raise InputError(f"There is no model {model} in this release.", "Choose radioformer.")
    if name not in ("auto", *RECIPES):
        raise InputError(f"There is no recipe {name}.", f"Choose from auto, {listing(RECIPES)}.")
    return RECIPES.get(name, _QUICK)


_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("encoder_depth", "level2_depth", "level3_depth", "heads", "members"), (1, 32)),
    **dict.fromkeys(("warmup", "label_smoothing", "sequence_dropout", "token_dropout"), (0, 0.9)),
    **dict.fromkeys(("final_rate_share", "encoder_rate_share"), (0, 1)),
    **dict.fromkeys(("weight_decay", "gradient_limit"), (0, 100)),
    "token_width": (0, 192),
    "width": (4, 2048),
    "mlp_ratio": (0.25, 8),
    "epochs": (1, 100_000),
    "least_steps": (0, 10_000_000),
    "batch_size": (1, 4096),
    "learning_rate": (1e-8, 1),
    "rotation_degrees": (0, 180),
}


def _check_ranges(recipe: Recipe) -> None:
    values = asdict(recipe.network) | asdict(recipe.schedule)
    for name, (low, high) in _RANGES.items():
        if not low <= values[name] <= high:
            raise InputError(f"The setting {name} cannot be {values[name]}.", f"Give a value from {low:g} to {high:g}.")
    if recipe.network.width % recipe.network.heads:
        raise InputError("The setting width is not a multiple of heads.", "Change one of them.")
