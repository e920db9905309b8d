"""Folders that a job writes to."""

from pathlib import Path

from ..errors import InputError


def require_own(folder: Path, marker: str, job: str) -> None:
    """A job writes only into a new or empty folder, or one that holds its own marker."""
    is_taken = folder.is_file() or any(folder.glob("[!.]*"))
    if is_taken and not (folder / marker).is_file():
        raise InputError(f"{folder} holds files that `{job}` did not write.", "Choose a new or empty folder.")
