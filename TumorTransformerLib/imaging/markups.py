"""Lesions marked in a Slicer markups file: points, boxes and measured diameters."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError

MARKUPS_ENDING = ".mrk.json"

_RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])


def is_markups(path: Path) -> bool:
    return path.name.lower().endswith(MARKUPS_ENDING)


def read_markups(path: Path) -> dict[str, list[float]]:
    """Each mark by name, in LPS millimetres: a point's three numbers, or the six of a box's low and high corners."""
    marks: dict[str, list[float]] = {}
    try:
        for markup in json.loads(path.read_bytes())["markups"]:
            for name, numbers in _marks(markup, path.name[: -len(MARKUPS_ENDING)]):
                marks[f"{name} {len(marks) + 1}" if name in marks else name] = numbers.round(4).tolist()
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"{path} cannot be read as Slicer markups ({cause}).", "Save it again from Slicer.") from error
    if not marks:
        raise InputError(f"{path} holds no point, line or ROI.", "Mark the lesion with one of those.")
    return marks


def _marks(markup: dict[str, Any], default_name: str) -> Iterator[tuple[str, np.ndarray]]:
    sign = _RAS_TO_LPS if markup.get("coordinateSystem") == "RAS" else np.ones(3)
    placed = [point for point in markup.get("controlPoints", ()) if point.get("positionStatus", "defined") == "defined"]
    points = [sign * np.array(point["position"], float) for point in placed]
    if markup["type"] == "Fiducial":
        yield from ((point.get("label", default_name), at) for point, at in zip(placed, points, strict=True))
        return
    if markup["type"] == "ROI":
        centre, axes = (
            sign * np.array(markup["center"], float),
            np.reshape(markup.get("orientation", np.eye(3)), (3, 3)),
        )
        # The lesion is taken to be the ellipsoid in the box, so a turned box gives that ellipsoid's bounds.
        half = np.linalg.norm(axes * markup["size"], axis=1) / 2
    elif markup["type"] == "Line" and len(points) == 2:
        centre, half = np.mean(points, axis=0), np.full(3, np.linalg.norm(points[0] - points[1]) / 2)
    else:
        return
    yield markup.get("name", default_name), np.concatenate([centre - half, centre + half])
