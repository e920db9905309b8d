"""The reader pack: all that a reader gets. Cases go by number, and nothing in it says what they are."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError, listing
from ..files import PathLike, read_versioned_json, write_json
from ..study.cases import text_key
from .scales import Scale

FORMAT = 1
DESCRIPTION, FOLDER = "pack.json", "pack"

Kind = Literal["annotation", "reader study"]
Condition = Literal["unaided", "aided"]
CONDITIONS: tuple[Condition, ...] = ("unaided", "aided")

Box = list[float]
"""x, y, z of the low corner, then of the high one, in the LPS millimetres of the pack's images."""


@dataclass(frozen=True)
class View:
    """One image of a case: a sequence of a scan, or one of several pictures of a nodule."""

    title: str
    plane: str
    window: list[float]
    marker_mm: list[float] | None = None
    """Which lesion is meant, where that needs saying."""


@dataclass(frozen=True)
class Suggestion:
    category: str
    probabilities: dict[str, float]
    boxes: dict[str, Box] = field(default_factory=dict)  # by the view's title
    maps: list[str] = field(default_factory=list)  # titles of the views that have one


@dataclass(frozen=True)
class Pass:
    condition: Condition
    codes: list[str]
    washout_days: float = 0
    """The wait between locking the pass before and starting this one."""


@dataclass(frozen=True)
class Pack:
    folder: Path
    id: str
    kind: Kind
    categories: list[str]
    ordered: bool
    views: dict[str, list[View]]  # by the case's code
    passes: dict[str, list[Pass]]  # by reader
    boxes: bool = False
    shows_first_answer: bool = False

    @property
    def readers(self) -> list[str]:
        return list(self.passes)

    @property
    def scale(self) -> Scale:
        return Scale(self.categories, self.ordered)

    @classmethod
    def open(cls, folder: PathLike) -> "Pack":
        """`folder` is a pack, or the round that holds one."""
        folder = Path(folder).absolute()
        found = next((place for place in (folder, folder / FOLDER) if (place / DESCRIPTION).is_file()), None)
        if found is None:
            raise InputError(f"{folder} is not a reader pack.", f"Choose the folder that holds {DESCRIPTION}.")
        content = read_versioned_json(found / DESCRIPTION, FORMAT)
        try:
            content["views"] = {code: [View(**view) for view in each] for code, each in content["views"].items()}
            content["passes"] = {name: [Pass(**one) for one in each] for name, each in content["passes"].items()}
            if not all(map(str.isdecimal, content["views"])):
                raise TypeError("a case's code is not a number")
            return cls(found, **content)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{found / DESCRIPTION} is damaged ({error}).", "Copy the pack again.") from error

    def save(self) -> None:
        content = asdict(self)
        del content["folder"]
        write_json(self.folder / DESCRIPTION, {"format": FORMAT, **content})

    def reader_named(self, name: str) -> str:
        for reader in self.readers:
            if text_key(reader) == text_key(name):
                return reader
        raise InputError(f"This pack has no reader {name}.", f"Choose from {listing(self.readers)}.")

    def image_path(self, code: str, view: int) -> Path:
        return self.folder / "images" / f"{code}-{view + 1}.nrrd"

    def map_path(self, code: str, view: int) -> Path:
        return self.folder / "aid" / f"{code}-{view + 1}.nrrd"

    def suggestion(self, code: str) -> Suggestion:
        return Suggestion(**self.read_record(self.folder / "aid" / f"{code}.json"))

    def save_suggestion(self, code: str, suggestion: Suggestion) -> None:
        self.write_record(self.folder / "aid" / f"{code}.json", asdict(suggestion))

    def write_record(self, path: Path, content: dict[str, Any]) -> None:
        write_json(path, {"format": FORMAT, "pack": self.id, **content})

    def read_record(self, path: Path) -> dict[str, Any]:
        """Every pack numbers its cases from 1, so a file copied in from another would fit without this check."""
        content = read_versioned_json(path, FORMAT)
        if content.pop("pack", None) != self.id:
            raise InputError(f"{path} belongs to another pack.", "Move it back to the pack that it came from.")
        return content
