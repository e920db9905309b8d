"""The record beside each image that was converted from DICOM: what it was made of, and what was missing."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..files import write_json
from .sources import converted_stem


@dataclass(frozen=True)
class Origin:
    series: str
    files: list[tuple[str, int]]
    """The path and frame index of each slice."""
    gaps: list[tuple[list[float], float, float]] = field(default_factory=list)
    """Each missing slice, as its unit normal and the heights along that between which it lay, in LPS millimetres."""
    pixel_mm: float | None = None
    doubt: str = ""

    @classmethod
    def of(cls, image: Path) -> "Origin | None":
        stem = converted_stem(image)
        if stem is None or not (path := image.with_name(f"{stem}.json")).is_file():
            return None
        return cls(**json.loads(path.read_bytes()))

    def save(self, image: Path) -> None:
        write_json(image.with_name(f"{converted_stem(image)}.json"), asdict(self))
