"""A few numbers on how a case's crops look, by which a case unlike the training cases is noticed."""

from collections.abc import Mapping

import numpy as np

_PERCENTILES = (5, 25, 50, 75, 95)
_MOST_SIDE = 64
FEATURES = len(_PERCENTILES) + 5
"""For each sequence. The last is its agreement with the others, and the rest are its own."""


def appearance(images: Mapping[str, np.ndarray]) -> dict[str, list[float]]:
    """Each sequence's intensities, its texture at two scales along both axes, and how its edges meet the others'."""
    small = {name: _halved(image, max(image.shape[1:]) > _MOST_SIDE) for name, image in images.items()}
    edges = {name: _edges(_halved(image)) for name, image in small.items()}
    described = {}
    for name, image in small.items():
        levels = [image, _halved(_halved(image))]
        texture = [np.log(np.abs(_steps(level, axis)).mean() + 1e-3) for level in levels for axis in (1, 2)]
        meeting = [_agreement(edges[name], edges[other]) for other in edges if other != name]
        values = [*np.percentile(image[:, ::2, ::2], _PERCENTILES), *texture, min(meeting, default=0.0)]
        described[name] = [round(float(value), 4) for value in values]
    return described


def _halved(image: np.ndarray, wanted: bool = True) -> np.ndarray:
    rows, columns = image.shape[1:]
    if not wanted or min(rows, columns) < 4:
        return image
    even = image[:, : rows // 2 * 2, : columns // 2 * 2]
    return (even[:, ::2, ::2] + even[:, 1::2, ::2] + even[:, ::2, 1::2] + even[:, 1::2, 1::2]) / 4


def _steps(image: np.ndarray, axis: int) -> np.ndarray:
    return np.diff(image, axis=axis) if image.shape[axis] > 1 else np.zeros_like(image)


def _edges(image: np.ndarray) -> np.ndarray:
    """Each gradient with its angle doubled, so that an edge is the same whichever side is brighter."""
    gradient = np.gradient(image, axis=1) + 1j * np.gradient(image, axis=2)
    return np.asarray(gradient**2 / (np.abs(gradient) ** 2 + np.mean(np.abs(gradient)) ** 2 + 1e-12)).ravel()


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    # Plain sums, which leave BLAS's threads asleep.
    shared, *own = ((a.conj() * b).real.sum() for a, b in ((first, second), (first, first), (second, second)))
    return float(shared / (np.sqrt(own[0] * own[1]) + 1e-12))
