"""Every file of a DICOM source with its header, on disk, so that memory stays flat and nothing is read twice."""

import itertools
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ...errors import InputError
from ...progress import Listener, Stage, silent
from ..store import is_study
from .headers import Header, read_header

SLICER_DATABASE = "ctkDICOM.sql"

_SCHEMA = """
    CREATE TABLE IF NOT EXISTS files
        (path BLOB PRIMARY KEY, stamp TEXT, exam TEXT, series TEXT, header TEXT, fault TEXT);
    CREATE INDEX IF NOT EXISTS by_series ON files (exam, series);
    CREATE TEMP TABLE seen (path BLOB PRIMARY KEY, stamp TEXT) WITHOUT ROWID;
"""
_CHANGED = "FROM seen LEFT JOIN files USING (path) WHERE files.stamp IS NOT seen.stamp"

_Entry = tuple[bytes, str, str | None, str | None, str | None, str | None]


def slicer_database(source: Path) -> Path | None:
    return next((path for path in (source, source / SLICER_DATABASE) if _is_database(path)), None)


def files_of(source: Path) -> Iterator[str]:
    """The files of a tree at any depth, or those that Slicer's database lists, wherever they are."""
    if database := slicer_database(source):
        yield from _listed_by_slicer(database)
    elif source.is_file():
        yield str(source)
    visited = set()
    for folder, folders, files in () if database else os.walk(source, followlinks=True):
        if is_study(Path(folder)) or (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        yield from (f"{folder}{os.sep}{name}" for name in files if not name.startswith("._"))


class Index:
    def __init__(self, study: Path) -> None:
        self._path = study / "cache" / "dicom-index-1.sqlite"

    def update(self, files: Iterable[str], listener: Listener) -> None:
        """Make it list exactly these files."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._connected() as database:
            database.executescript(_SCHEMA)
            database.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?)", _stamped(files))
            database.execute("DELETE FROM files WHERE path NOT IN (SELECT path FROM seen)")
            database.execute(f"CREATE TEMP TABLE unread AS SELECT path, seen.stamp {_CHANGED}")
            (count,) = database.execute("SELECT COUNT(*) FROM unread").fetchone()
            stage = Stage(listener if count else silent, "Reading DICOM headers", count)
            for path, stamp in database.execute("SELECT * FROM unread"):
                database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", _entry(path, stamp))
                stage.advance()

    def exams(self) -> list[str]:
        return [exam for (exam,) in self._rows("SELECT DISTINCT exam FROM files WHERE exam IS NOT NULL")]

    def series(self, exam: str, only: str | None = None) -> Iterator[list[Header]]:
        """The headers of each of an exam's series, with each file's `path` and `stamp`."""
        query = "SELECT series, path, stamp, header FROM files WHERE exam = ? AND series = COALESCE(?, series)"
        for _, rows in itertools.groupby(self._rows(f"{query} ORDER BY series, path", exam, only), lambda row: row[0]):
            yield [json.loads(text) | {"path": os.fsdecode(path), "stamp": stamp} for _, path, stamp, text in rows]

    def others(self) -> Iterator[tuple[Path, str | None]]:
        """The files that belong to no series, each with its fault if it is damaged DICOM."""
        for path, fault in self._rows("SELECT path, fault FROM files WHERE exam IS NULL ORDER BY path"):
            yield Path(os.fsdecode(path)), fault

    def exams_under(self, folder: Path) -> list[str]:
        start = os.fsencode(f"{folder}{os.sep}")
        query = "SELECT DISTINCT exam FROM files WHERE path BETWEEN ? AND ? AND +exam IS NOT NULL"
        return [exam for (exam,) in self._rows(query, start, start + b"\xff")]

    def _rows(self, query: str, *values: object) -> Iterator[tuple]:
        with self._connected() as database:
            yield from database.execute(query, values)

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as database:
                try:
                    yield database
                finally:
                    database.commit()  # what a cancelled import has read is kept
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"The index {self._path} cannot be used ({error}).",
                "Check the free space, or delete that file, and import again.",
            ) from error


def _is_database(path: Path) -> bool:
    return path.name == SLICER_DATABASE and path.is_file()


def _listed_by_slicer(path: Path) -> Iterator[str]:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            # Files that Slicer copied into its database are listed relative to it.
            for (name,) in database.execute("SELECT Filename FROM Images WHERE Filename != ''"):
                yield str(path.parent / name)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path} cannot be read as Slicer's DICOM database ({error}).",
            "Wait until Slicer has finished importing, or give the folder of DICOM files.",
        ) from error


def _stamped(files: Iterable[str]) -> Iterator[tuple[bytes, str]]:
    for path in files:
        stamp = "absent"
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            stamp = f"{status.st_size} {status.st_mtime_ns}"
            if not status.st_size:
                continue
        yield os.fsencode(path), stamp


def _entry(path: bytes, stamp: str) -> _Entry:
    header, fault = None, None
    try:
        header = read_header(os.fsdecode(path))
    except OSError as error:
        # It may open next time, on a share that is back or with the right permissions.
        fault, stamp = f"It cannot be read ({error.strerror or 'cut short'}).", ""
    except Exception as error:  # a damaged file can make pydicom raise anything
        fault = f"Its header is damaged ({type(error).__name__})."
    if header and header.get("StudyInstanceUID") and header.get("SeriesInstanceUID"):
        # Bad anonymisers give different patients one study UID.
        exam = f"{header['StudyInstanceUID']} {header['patient']}"
        return path, stamp, exam, header["SeriesInstanceUID"], json.dumps(header), None
    if header and "SOPClassUID" in header:
        fault = "Its header is cut short, or names no series."
    return path, stamp, None, None, None, fault
