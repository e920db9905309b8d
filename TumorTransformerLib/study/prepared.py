"""Prepared crops: arrays and a manifest, enough to train without the scans, and with no path or date."""

import json
import shutil
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from ..errors import InputError, Problem
from ..files import digest, read_versioned_json, write_bytes
from ..imaging.crop_geometry import CropSettings
from ..imaging.geometry import Grid
from .history import State

FORMAT = 2
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Findings:
    """What preparing a case found. It depends on the case's files, not on its ID or label."""

    crop_grid: dict[str, Any]
    reference_grid: dict[str, Any]  # as stored in its file
    volume_mm3: float | None  # unknown for a point
    statistics: dict[str, list[float]]  # for each usable sequence
    image_hashes: list[str]
    alignments: list[dict[str, Any]]
    remarks: list[dict[str, str]]
    box: list[float] | None = None
    """Of a picture's mask or box, in pixels: x_min, y_min, x_max, y_max."""
    perceptual_hashes: list[str] = field(default_factory=list)
    appearance: dict[str, list[float]] = field(default_factory=dict)
    """For each usable sequence. Crops of format 1 have neither this nor the perceptual hashes."""


@dataclass(frozen=True)
class PreparedCase:
    id: str
    patient: str
    label: str
    split: str
    fold: str
    key: str
    """Names the arrays' file: a hash of the scans, the lesion, the corrections and the settings."""
    row_key: str
    """A hash of the row's file names and mark, by which a case is known once its scans are gone."""
    findings: Findings
    lesion: str = ""
    """The same for several views of one lesion."""
    malignant: bool | None = None
    mark: str = ""
    """How the lesion is marked: by a mask, a box, a point or nothing."""
    pixel_mm: float | None = None

    @property
    def crop_grid(self) -> Grid:
        return Grid.from_json(self.findings.crop_grid)

    @property
    def problems(self) -> list[Problem]:
        return [Problem(self.id, **remark) for remark in self.findings.remarks]  # type: ignore[arg-type]


@dataclass(frozen=True)
class Source:
    """What only the study knows of its prepared cases. It may identify patients, and is never saved with the crops."""

    study: Path
    columns: dict[str, dict[str, str]]
    """Each case's further cells."""
    states: dict[str, State]


@dataclass(frozen=True)
class Prepared:
    folder: Path
    settings: CropSettings
    scaling: dict[str, str]
    cases: list[PreparedCase]
    set_aside: list[str]
    """Only the IDs: the reasons name source files, and stay in the study."""
    problems: list[Problem] = field(default_factory=list)
    """Everything in the study's problems.csv, where the study is at hand."""
    without_scans: frozenset[str] = frozenset()
    """Cases whose scans are gone, so that their earlier crops stand in."""
    source: Source | None = None

    @cached_property
    def sequences(self) -> list[str]:
        return list(self.scaling)

    @property
    def has_views(self) -> bool:
        return has_views(self.settings)

    @classmethod
    def open(cls, folder: Path) -> "Prepared":
        manifest = read_versioned_json(folder / MANIFEST, FORMAT)
        cases = [PreparedCase(**case | {"findings": Findings(**case["findings"])}) for case in manifest["cases"]]
        reason = InputError("It could not be prepared.", "The study's problems.csv says why.")
        problems = [*map(reason.about, manifest["set_aside"]), *(p for case in cases for p in case.problems)]
        settings = CropSettings.from_json(manifest["settings"])
        return cls(folder, settings, manifest["scaling"], cases, manifest["set_aside"], problems)

    def save(self) -> None:
        manifest = {
            "format": FORMAT,
            "settings": self.settings.to_json(),
            "scaling": self.scaling,
            "cases": self.cases,
            "set_aside": self.set_aside,
        }
        # Without indentation, json has an encoder in C. Every job that prepares a study ends with this.
        write_bytes(self.folder / MANIFEST, json.dumps(manifest, default=_fields_of, allow_nan=False).encode())

    def remove_unused(self) -> None:
        """A case that has left the study must not travel on in this folder."""
        keys = {case.key for case in self.cases}
        for path in [*self.folder.glob("crops/[!.]*"), *self.folder.glob("tokens/*/[!.]*")]:
            if path.stem not in keys:
                path.unlink(missing_ok=True)
                # An encoder may have been pretrained on that case.
                shutil.rmtree(self.folder / "pretrained", ignore_errors=True)

    def missing(self, case: PreparedCase) -> list[str]:
        return [name for name in self.sequences if name not in case.findings.statistics]

    def present(self, case: PreparedCase) -> np.ndarray:
        return np.array([name in case.findings.statistics for name in self.sequences])

    def arrays(self, case: PreparedCase) -> np.ndarray:
        """(sequence + 1, k, j, i) in half precision: the sequences, zero where missing, then the lesion."""
        path = arrays_path(self.folder, case.key)
        try:
            stored = load(path.read_bytes())
        except (OSError, SafetensorError) as error:
            raise InputError(
                f"The crops of case {case.id}, {path}, are missing or damaged.",
                "Delete that file if it exists, and run `prepare` where the scans are.",
            ) from error
        absent = np.zeros(self.settings.shape, np.float16)
        return np.stack([*(stored.get(f"image/{name}", absent) for name in self.sequences), stored["lesion"]])


def _fields_of(record: Any) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(record)}


def has_views(settings: CropSettings) -> bool:
    """Whether cases with one patient and `lesion` are 2D views of the same thing, and get one answer."""
    return settings.layout == "picture" or settings.shape[0] == 1


def prepared_folder(study: Path, settings: CropSettings, scaling: dict[str, str]) -> Path:
    name = "paper" if settings.as_published else "default"
    return study / "prepared" / f"{name}-{digest(settings.to_json(), list(scaling.items()))[:8]}"


def arrays_path(folder: Path, key: str) -> Path:
    return folder / "crops" / f"{key}.safetensors"


def write_arrays(folder: Path, key: str, images: dict[str, np.ndarray], lesion: np.ndarray) -> None:
    arrays = {f"image/{name}": image for name, image in images.items()} | {"lesion": lesion}
    write_bytes(
        arrays_path(folder, key),
        save({name: np.ascontiguousarray(a, np.float16) for name, a in arrays.items()}),
    )
