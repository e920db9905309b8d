"""What an import found out about each file, so that the next one reads only what changed."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from ..files import digest, write_bytes
from .stamps import file_stamp, files_of

Result = TypeVar("Result")


def stamp(image: Path) -> list[tuple[str, int, int]]:
    """Changes whenever the file does, or the second file in which its format keeps the voxels."""
    return [file_stamp(path) for path in files_of(image)]


class Memo:
    """Raise the number in a memo's name whenever what it remembers would come out differently."""

    def __init__(self, study: Path, name: str) -> None:
        self._path = study / "cache" / f"{name}.json"
        self._known: dict[str, Any] = {}
        self._used: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            self._known = dict(json.loads(self._path.read_bytes()))

    def get(self, question: object, files: Iterable[Path], work: Callable[[], Result]) -> Result:
        """`work` gives JSON-like values. Its errors are not remembered."""
        try:
            key = digest(question, [stamp(path) for path in files])
        except OSError:  # `work` has the words for a file that is gone
            return work()
        self._used[key] = self._known[key] if key in self._known else work()
        return self._used[key]  # type: ignore[no-any-return]

    def save(self) -> None:
        if self._used != self._known:
            write_bytes(self._path, json.dumps(self._used).encode())
