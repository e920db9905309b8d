"""The saved model: JSON and safetensors in one movable folder. No pickle, image or identifier."""

from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError
from scipy.special import softmax

from ..errors import InputError
from ..files import PathLike, digest, read_versioned_json, write_json
from ..imaging.crop_geometry import CropSettings
from ..models.measurements import MeasurementModel
from ..models.novelty import Novelty
from ..study.prepared import PreparedCase
from .calibration import Calibration
from .names import MODEL_TITLES
from .recipes import Recipe
from .runs import MODEL_DESCRIPTION, find_model

FORMAT = 2
ENCODER = "encoder.safetensors"
_CALIBRATIONS = TypeAdapter(list[Calibration])


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    recipe: Recipe
    classes: list[str]
    scaling: dict[str, str]
    """The sequences, in the network's order, with their intensity rules."""
    crops: CropSettings
    folds: list[str]
    measurements: list[MeasurementModel]
    salt: str
    held_out_by: dict[str, int]
    """For the salted hash of each training image, the fold whose model never saw that patient, or TRAIN."""
    pretrained_on: list[str] = field(default_factory=list)
    """The salted hashes of images that it learned from without a label."""
    likenesses: dict[str, int] = field(default_factory=dict)
    """As `held_out_by`, but by perceptual hashes, which near copies share. Format 1 has none of what follows."""
    class_counts: list[int] = field(default_factory=list)
    calibrations: list[Calibration] = field(default_factory=list)
    least: list[float] = field(default_factory=list)
    """For the mean of all folds, the probability from which each class belongs in a prediction set."""
    novelty: Novelty | None = None
    seed: int | None = None

    @classmethod
    def open(cls, folder: PathLike) -> "SavedModel":
        """`folder` is a model, or the run that holds one."""
        found = find_model(Path(folder))
        content = read_versioned_json(found / MODEL_DESCRIPTION, FORMAT)
        try:
            return cls(
                found,
                Recipe.from_json(content["recipe"]),
                content["classes"],
                dict(content["sequences"]),
                CropSettings.from_json(content["crops"]),
                content["folds"],
                [MeasurementModel.from_json(model) for model in content["measurements"]],
                content["salt"],
                content["held_out_by"],
                content.get("pretrained_on", []),
                content.get("likenesses", {}),
                content.get("class_counts", []),
                _CALIBRATIONS.validate_python(content.get("calibrations", [])),
                content.get("least", []),
                Novelty.from_json(content["novelty"]) if content.get("novelty") else None,
                content.get("seed"),
            )
        except (KeyError, TypeError, ValidationError) as error:
            raise InputError(f"{found / MODEL_DESCRIPTION} is damaged ({error}).", "Copy the model again.") from error

    def save(self) -> None:
        """Written after the weights: a folder with a description is complete."""
        description = {
            "format": FORMAT,
            "model": self.recipe.model,
            "use": "For research only, not for diagnosis.",
            "classes": self.classes,
            "sequences": list(self.scaling.items()),
            "crops": self.crops.to_json(),
            "recipe": asdict(self.recipe),
            "versions": {package: version(package) for package in ("torch", "timm")},
            "folds": self.folds,
            "measurements": [model.to_json() for model in self.measurements],
            "salt": self.salt,
            "held_out_by": dict(sorted(self.held_out_by.items())),
            "pretrained_on": self.pretrained_on,
            "likenesses": dict(sorted(self.likenesses.items())),
            "class_counts": self.class_counts,
            "calibrations": [*map(asdict, self.calibrations)],
            "least": self.least,
            "novelty": self.novelty and self.novelty.to_json(),
            "seed": self.seed,
        }
        write_json(self.folder / MODEL_DESCRIPTION, description)

    @property
    def title(self) -> str:
        return f"{MODEL_TITLES[self.recipe.model]}, {self.recipe.name} recipe"

    @property
    def identity(self) -> str:
        """The same for models made from the same data, settings and seed."""
        return digest(self.salt, asdict(self.recipe), self.seed)[:12]

    def probabilities(self, part: str, fold: int, logits: np.ndarray) -> np.ndarray:
        calibrators = self.calibrations[fold].parts if self.calibrations else {}
        return calibrators[part](logits) if part in calibrators else np.asarray(softmax(logits, axis=-1))

    def folds_that_held_out(self, case: PreparedCase) -> set[int]:
        """Empty if none of the case's images was trained on."""
        return {self.held_out_by[key] for key in salted(self.salt, case) if key in self.held_out_by}


def salted(salt: str, case: PreparedCase) -> list[str]:
    return [digest(salt, image) for image in case.findings.image_hashes]
