"""Desktop Slicer's DICOM database. The test host can only imitate it."""

from pathlib import Path

import slicer

from TumorTransformerLib.errors import InputError


def databaseFile() -> Path:
    """The import job reads its list of files, so that the window never waits for a large database."""
    database = getattr(slicer, "dicomDatabase", None)
    if database is None or not database.isOpen or database.isInMemory:
        raise InputError("Slicer has no DICOM database open.", "Make one in the DICOM module, or choose a folder.")
    return Path(database.databaseFilename).absolute()
