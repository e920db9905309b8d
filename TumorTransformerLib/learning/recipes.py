"""A recipe is a network, its input and its training schedule. Needs no torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import Any, Generic, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from ..errors import InputError, listing
from ..imaging.crop_geometry import CropSettings
from ..models.config import IMAGENET_SHAPE
from .names import MODEL_TITLES

Config = TypeVar("Config")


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
class Recipe(Generic[Config]):
    name: str
    network: Config
    schedule: Schedule
    as_published: bool = False
    """The paper's crops and scaling, and every sequence required."""
    blend: bool = True
    """Join the measurement model's opinion to the network's."""
    model: str = "radioformer"

    @property
    def layout(self) -> Literal["window", "volume", "picture"]:
        return getattr(self.network, "LAYOUT", "window")

    @property
    def rehearsed(self) -> Config:
        """The network without whatever training comes before its main schedule."""
        return self.with_settings({"pretraining": "none"}).network if self.pretraining_share else self.network

    @property
    def pretraining_share(self) -> float:
        """How long that takes, against the main schedule."""
        network = vars(self.network)
        return network["pretraining_epochs"] / self.schedule.epochs if network.get("pretraining") == "mae" else 0.0

    def reads(self, crops: CropSettings) -> bool:
        return (crops.as_published, crops.layout) == (self.as_published, self.layout)

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Recipe[Any]":
        config = type(recipe_named(content.get("model", "radioformer"), "quick").network)
        try:
            recipe: Recipe[Any] = TypeAdapter(cls[config]).validate_python(content)  # type: ignore[index]
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"The setting {first['loc'][-1]} cannot be '{first['input']}'.", f"{first['msg']}."
            ) from error
        _check_ranges(recipe)
        return recipe

    def with_settings(self, settings: Mapping[str, object]) -> "Recipe[Config]":
        content = asdict(self)
        homes = {name: part for part in (content["network"], content["schedule"]) for name in part} | {"blend": content}
        for name, value in settings.items():
            if name not in homes:
                raise InputError(f"There is no setting {name}.", f"Choose from {listing(homes, len(homes))}.")
            homes[name][name] = value
        if "epochs" in settings and "least_steps" not in settings:
            content["schedule"]["least_steps"] = 0
        if "epochs" in settings and "symmetric_epochs" in content["network"].keys() - settings.keys():
            content["network"]["symmetric_epochs"] = 0
        if settings.get("pretraining") == "imagenet":
            content["network"] |= IMAGENET_SHAPE
        return Recipe.from_json(content)


def recipe_named(model: str, name: str) -> Recipe[Any]:
    """`auto` stands for `quick` here, and `train` chooses by the hardware."""
    recipes = _recipes_of(model).RECIPES
    if name not in ("auto", *recipes):
        raise InputError(f"There is no recipe {name}.", f"Choose from auto, {listing(recipes)}.")
    return replace(recipes.get(name, recipes["quick"]), model=model)


def ablations_of(model: str) -> dict[str, dict[str, object]]:
    """The settings of each ablation, by its name."""
    return dict(_recipes_of(model).ABLATIONS)


def _recipes_of(model: str) -> ModuleType:
    if model not in MODEL_TITLES:
        raise InputError(f"There is no model {model} in this release.", f"Choose from {listing(MODEL_TITLES)}.")
    return import_module(f".{model}.recipes", __package__)


_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("encoder_depth", "level2_depth", "level3_depth", "heads", "members"), (1, 32)),
    **dict.fromkeys(("warmup", "label_smoothing", "sequence_dropout", "token_dropout"), (0, 0.9)),
    **dict.fromkeys(("final_rate_share", "encoder_rate_share"), (0, 1)),
    **dict.fromkeys(("weight_decay", "gradient_limit"), (0, 100)),
    **dict.fromkeys(("depth", "decoder_depth", "context_depth", "kept", "window"), (1, 32)),
    **dict.fromkeys(("mask_ratio", "zoom"), (0, 0.95)),
    **dict.fromkeys(("top_share", "window_share"), (0, 1)),
    "voxels": (0, 256**3),
    "slab": (1, 4),
    "side": (56, 896),
    "stem": (0, 128),
    "drawn": (1, 256),
    "decoder_width": (4, 2048),
    "pretraining_epochs": (1, 100_000),
    "token_width": (0, 192),
    "width": (4, 2048),
    "mlp_ratio": (0.25, 8),
    "epochs": (1, 100_000),
    "symmetric_epochs": (0, 100_000),
    "least_steps": (0, 10_000_000),
    "batch_size": (1, 4096),
    "learning_rate": (1e-8, 1),
    "rotation_degrees": (0, 180),
}


def _check_ranges(recipe: Recipe[Any]) -> None:
    values = asdict(recipe.network) | asdict(recipe.schedule)
    for name, (low, high) in _RANGES.items():
        if not low <= values.get(name, low) <= high:
            raise InputError(f"The setting {name} cannot be {values[name]}.", f"Give a value from {low:g} to {high:g}.")
    if values.get("width", 0) % values.get("heads", 1) or values.get("decoder_width", 0) % 4:
        raise InputError("The setting width is not a multiple of heads, or decoder_width of 4.", "Change one of them.")
    if "second_look" in values and values["second_look"] != values["encoder"].startswith("vit_"):
        raise InputError("A second look needs a ViT as its encoder, and one look needs Swin.", "Choose another recipe.")
    if values.get("slab", 4) not in ((4,) if values.get("stem") else (1, 2, 4)):
        raise InputError(f"The setting slab cannot be {values['slab']}.", "Give 4 with a stem, or else 1, 2 or 4.")
