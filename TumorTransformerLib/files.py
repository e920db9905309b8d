"""Atomic writes, content hashes and safe file names."""

import hashlib
import json
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import InputError

PathLike = str | os.PathLike[str]
PARTIAL_PREFIX = ".partial-"

_WAITS_SECONDS = (0.01, 0.05, 0.2, 0.5, 1.0, 0.0)
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^\.|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Writers choose their format by the ending, so it is kept.
    scratch = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}{''.join(path.suffixes[-2:])}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        _replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def _replace(scratch: Path, path: Path) -> None:
    """Windows refuses while anything has either file open, as a panel or a virus scanner does for a moment."""
    for seconds in _WAITS_SECONDS:
        with suppress(PermissionError):
            scratch.replace(path)
            return
        time.sleep(seconds)
    raise PermissionError(f"{path} is open in another program, or may not be changed")


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, content: object) -> None:
    write_bytes(path, (json.dumps(content, indent=1, allow_nan=False) + "\n").encode())


def read_versioned_json(path: Path, newest_format: int) -> dict[str, Any]:
    """Read one of our own descriptions, refusing one from a later release."""
    try:
        content = json.loads(path.read_bytes())
        found = int(content.pop("format"))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error}).", "Restore it from a copy, or make it again.") from error
    if found > newest_format:
        raise InputError(
            f"{path} has format {found}, and this release reads up to {newest_format}.",
            "Upgrade tumor-transformer.",
        )
    return dict(content)


def digest(*parts: object) -> str:
    """A short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def file_name(text: str) -> str:
    """Percent-encode what a file name cannot hold on any system. Different texts stay different."""
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text)
    return f"%{ord(name[0]):02X}{name[1:]}" if _WINDOWS_DEVICE.match(name) else name
