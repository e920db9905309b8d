"""A round of reading: the pack, and beside it the key and the design, which readers never get."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from ..errors import InputError, Problem
from ..files import PathLike, read_versioned_json, write_json
from .pack import FOLDER, Kind, Pack

FORMAT = 1
DESCRIPTION = "round.json"

Reference = Literal["pathology", "follow-up", "pathology or follow-up", "panel"]
Endpoint = Literal["auc", "sensitivity", "specificity", "accuracy", "kappa"]
Schedule = Literal["sequential", "crossover"]
TWO_SIDED_ENDPOINTS = ("auc", "sensitivity", "specificity")
CROSSOVER_WASHOUT_DAYS = 28


@dataclass(frozen=True)
class Item:
    """What stands behind one code: a lesion, with a case for each of its views."""

    cases: list[str]
    patient: str
    label: str = ""
    malignant: bool | None = None
    pathology: str = ""
    scan_hash: str = ""
    """Of the first case's reference scan, by which agreed answers find their way back to the right images."""
    mm_per_unit: float = 1.0
    """Pictures have their coordinates in pixels in the study, and in millimetres in the pack."""


@dataclass(frozen=True)
class Design:
    """What a reader study declares before anyone reads."""

    reference: Reference
    endpoint: Endpoint
    positive: list[str]
    """The categories that call a lesion positive, as 4a and above do."""
    outcome_from_pathology: bool
    """Otherwise a lesion is truly positive when its label is one of `positive`."""
    schedule: Schedule = "sequential"
    washout_days: float = 0
    reference_readers: list[str] = field(default_factory=list)
    eligible: dict[str, int] = field(default_factory=dict)  # lesions in each stratum, before sampling
    drawn: int = 0
    test_split: bool = False

    def is_positive(self, item: Item) -> bool | None:
        if self.outcome_from_pathology:
            return item.malignant
        return item.label in self.positive if item.label and self.positive else None


@dataclass(frozen=True)
class Round:
    pack: Pack
    study: str
    seed: int
    items: dict[str, Item]  # by code
    problems: list[Problem]
    design: Design | None = None
    majority: int = 0
    """In an annotation, the votes that settle a case."""

    @property
    def folder(self) -> Path:
        return self.pack.folder.parent

    @classmethod
    def open(cls, folder: PathLike, kind: Kind | None = None) -> "Round":
        folder = Path(folder).absolute()
        if not (folder / DESCRIPTION).is_file():
            raise InputError(
                f"{folder} is not a round of reading.", f"Choose the folder that holds {DESCRIPTION} and `{FOLDER}`."
            )
        content = read_versioned_json(folder / DESCRIPTION, FORMAT)
        pack = Pack.open(folder / FOLDER)
        if content.pop("pack", None) != pack.id:
            raise InputError(f"{pack.folder} is the pack of another round.", "Put this round's own pack back.")
        if kind not in (None, pack.kind):
            raise InputError(f"{folder} was set up for {pack.kind}, not for {kind}.", "Choose another round.")
        try:
            content["items"] = {code: Item(**item) for code, item in content["items"].items()}
            content["problems"] = [Problem(**problem) for problem in content["problems"]]
            content["design"] = content["design"] and Design(**content["design"])
            return cls(pack, **content)
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{folder / DESCRIPTION} is damaged ({error}).", "Restore it from a copy.") from error

    def save(self) -> None:
        """Written last: a folder with a description is a whole round."""
        self.pack.save()
        write_json(self.folder / DESCRIPTION, {"format": FORMAT, **asdict(self), "pack": self.pack.id})
