"""A registration's result, and its ITK transform file. Needs no SimpleITK.

Our files carry a comment with a checksum of their numbers. Any editing or re-saving breaks it, so a
user's correction is recognised without a second file that could fall out of step.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ...files import digest, write_bytes
from ..geometry import affine

Status = Literal["registered", "already aligned", "doubtful", "corrected", "rejected"]

_MARK, _REJECTED = "#automatic ", "#rejected"


@dataclass(frozen=True)
class Alignment:
    transform: np.ndarray
    status: Status
    score: float
    """Correlation of edge orientations: 0 for unrelated images, 1 for identical ones."""
    lead: float = 0.0
    """The best match's score over that of the best match elsewhere."""


def write_automatic(path: Path, alignment: Alignment, inputs: str) -> None:
    """Store our own result with a hash of what it was computed from."""
    numbers = [*alignment.transform[:3, :3].ravel().tolist(), *alignment.transform[:3, 3].tolist()]
    body = [
        "Transform: AffineTransform_double_3_3",
        f"Parameters: {' '.join(map(repr, numbers))}",
        "FixedParameters: 0 0 0",
    ]
    record = [alignment.status, round(alignment.score, 3), round(alignment.lead, 2), inputs, digest(body)]
    lines = ["#Insight Transform File V1.0", _MARK + json.dumps(record), "#Transform 0", *body, ""]
    write_bytes(path, "\n".join(lines).encode())


def read_automatic(path: Path) -> tuple[Alignment, str] | None:
    """Our stored result and the hash of its inputs, or None if the file is a user's."""
    lines = path.read_text("latin-1").splitlines()
    body = [line for line in lines if line.strip() and not line.startswith("#")]
    try:
        (mark,) = (line for line in lines if line.startswith(_MARK))
        status, score, lead, inputs, checksum = json.loads(mark.removeprefix(_MARK))
    except ValueError:
        return None
    if checksum != digest(body):
        return None
    numbers = np.array(body[1].split()[1:], float)
    return Alignment(affine(numbers[:9].reshape(3, 3), numbers[9:]), status, score, lead), inputs


def is_correction(path: Path) -> bool:
    return path.is_file() and read_automatic(path) is None


def is_rejected(path: Path) -> bool:
    return _REJECTED.encode() in path.read_bytes().splitlines()


def make_own(path: Path, rejected: bool) -> None:
    """Make a stored transform the user's, either accepted or rejected."""
    marks = (_MARK.encode(), _REJECTED.encode())
    first, *rest = (line for line in path.read_bytes().splitlines(keepends=True) if not line.startswith(marks))
    write_bytes(path, b"".join([first, *[f"{_REJECTED}\n".encode()] * rejected, *rest]))
