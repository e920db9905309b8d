"""Categories that order themselves, and what a pathology cell says."""

import re
from collections.abc import Iterable

from .cases import label_key
from .tables import parse_number

BIRADS = ("3", "4a", "4b", "4c", "5")

_BIRADS_SCALE = ("1", "2", *BIRADS, "6")
_BIRADS_CELL = re.compile(r"(?:bi[\s-]?rads(?:[\s-]us)?[\s:_-]*)?([0-6])\s?([abc]?)")
_OUTCOMES = {
    **dict.fromkeys(("malignant", "malign", "cancer", "positive", "m", "1", "yes", "true"), True),
    **dict.fromkeys(("benign", "normal", "negative", "b", "0", "no", "false"), False),
}


def category_key(text: str) -> str:
    """Equal for `4A`, `4 a` and `BI-RADS 4a`, and for `2`, `02` and `2,0`."""
    key = label_key(text)
    if match := _BIRADS_CELL.fullmatch(key):
        return match[1] + match[2]
    return key if (number := parse_number(key)) is None else f"{number:.12g}"


def is_birads(categories: Iterable[str]) -> bool:
    """Plain numbers could be any scale, so it takes a 4a, 4b or 4c to tell."""
    keys = set(map(category_key, categories))
    return keys <= set(_BIRADS_SCALE) and any(key[1:] for key in keys)


def natural_scale(categories: Iterable[str]) -> list[str] | None:
    """The keys from lowest to highest, with unused steps between them. None if they have no order of their own."""
    keys = set(map(category_key, categories))
    if is_birads(keys):
        steps = [_BIRADS_SCALE.index(key) for key in keys]
        return list(_BIRADS_SCALE[min(steps) : max(steps) + 1])
    if not keys or any(parse_number(key) is None for key in keys):
        return None
    ordered = sorted(keys, key=float)
    low, high = float(ordered[0]), float(ordered[-1])
    # 1, 2, 4, 5 is a scale whose 3 nobody chose. 10, 20, 50 is a scale of three steps.
    if all(float(key).is_integer() for key in keys) and high - low + 1 < 2 * len(keys):
        return [str(step) for step in range(int(low), int(high) + 1)]
    return ordered


def is_malignant(pathology: str) -> bool | None:
    """None where the cell is empty, or says something else."""
    return _OUTCOMES.get(label_key(pathology))
