"""What a panel and its worker say to each other: JSON lines, with voxels in files beside them. Needs only numpy."""

import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..imaging.geometry import Grid, Volume


def encode(message: dict[str, Any], folder: Path) -> bytes:
    def plain(value: object) -> object:
        if isinstance(value, Volume):
            name = f"{uuid.uuid4().hex}.npy"
            np.save(folder / name, np.ascontiguousarray(value.voxels))
            return {"$voxels": name, "grid": value.grid.to_json()}
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, set | frozenset):
            return sorted(value)
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        return os.fspath(value)  # type: ignore[call-overload]

    return json.dumps(message, default=plain).encode() + b"\n"


def decode(line: bytes, folder: Path) -> dict[str, Any]:
    """Each file of voxels is deleted as it is read."""

    def restored(content: dict[str, Any]) -> object:
        if "$voxels" not in content or not isinstance(content.get("grid"), dict):
            return content
        voxels = np.load(path := folder / content["$voxels"])
        path.unlink()
        return Volume(voxels, Grid.from_json(content["grid"]))

    return dict(json.loads(line, object_hook=restored))


def end_process_tree(pid: int) -> None:
    """A worker leads a process group of its own, which its children inherit."""
    if sys.platform == "win32":
        command = ["taskkill", "/F", "/T", "/PID", str(pid)]
        subprocess.run(command, capture_output=True, check=False, creationflags=subprocess.CREATE_NO_WINDOW)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
