"""The categories that readers choose from, and whether they have an order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..errors import InputError, listing
from ..study.cases import usual_spellings
from ..study.ordered_categories import category_key, is_birads, natural_scale

MOST_CATEGORIES = 101


@dataclass(frozen=True)
class Scale:
    categories: list[str]
    ordered: bool

    @classmethod
    def given(cls, categories: Sequence[str], ordered: bool) -> "Scale":
        names = [name.strip() for name in categories]
        if "" in names or len(set(map(category_key, names))) < len(names):
            raise InputError(f"The categories {listing(names)} hold an empty or a repeated one.", "Name each once.")
        if len(names) > MOST_CATEGORIES:
            raise InputError(
                f"There are {len(names)} categories ({listing(names, 6)}); the limit is {MOST_CATEGORIES}.",
                "Give categories, not measurements or free text.",
            )
        return cls(names, ordered)

    @classmethod
    def found_in(cls, texts: Iterable[str]) -> "Scale":
        """Numbers and BI-RADS categories order themselves."""
        names = {category_key(text): text for text in sorted(usual_spellings(texts).values())}
        steps = natural_scale(names)
        return cls.given(steps or sorted(names.values(), key=str.casefold), steps is not None)

    @property
    def is_birads(self) -> bool:
        return is_birads(self.categories)

    @property
    def is_graded(self) -> bool:
        """Whether the categories can serve as scores, and one mistake can be worse than another."""
        return self.ordered and len(self.categories) > 2

    @property
    def keys(self) -> list[str]:
        """A key for each, or for the first ten. Numbered categories get their own, since 3 must never mean 4b."""
        endings = [category_key(name)[-1].upper() for name in self.categories]
        if not any(character.isdigit() for name in self.categories for character in name):
            return list("1234567890"[: len(endings)])
        own = len(set(endings)) == len(endings) and all(each.isascii() and each.isalnum() for each in endings)
        return endings if own else list("ABCDEFGHIJ"[: len(endings)])

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {category_key(name): number for number, name in enumerate(self.categories)}

    def number_of(self, text: str) -> int:
        """-1 for what is not on the scale."""
        return self._numbers.get(category_key(text), -1)

    def spelling_of(self, text: str) -> str:
        """Empty for what is not on the scale."""
        return [*self.categories, ""][self.number_of(text)]
