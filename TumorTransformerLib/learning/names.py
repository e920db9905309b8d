"""What can be chosen. Needs only the standard library, so that panels and `--help` can list it."""

from collections.abc import Iterable
from typing import Literal, get_args

from ..errors import InputError

ModelName = Literal["radioformer", "pg3d", "birads", "resnet18"]
RecipeName = Literal["auto", "quick", "full", "paper"]
Precision = Literal["auto", "fp32", "bf16"]

MODEL_TITLES = {"radioformer": "RadioFormer", "pg3d": "PG3D-ViT", "birads": "BI-RADS-US", "resnet18": "ResNet-18"}
RECIPE_NAMES: tuple[str, ...] = get_args(RecipeName)
PRECISIONS: tuple[str, ...] = get_args(Precision)
DEVICES = ("auto", "cpu", "cuda", "mps")


def named_values(texts: Iterable[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts or ()]
    if bad := [name for name, equals, _ in pairs if not equals]:
        raise InputError(f"'{bad[0]}' has no value.", "Write it as NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in pairs}
