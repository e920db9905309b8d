"""Indexing a DICOM export, against a pydicom loop over its headers.

The export is synthetic: copies of a real file's header, with new IDs and tiny pixels.
"""

import io
from collections.abc import Callable
from pathlib import Path

import pydicom

from TumorTransformerLib.progress import silent
from TumorTransformerLib.study.dicom.index import Index, files_of

from .data import DICOM_FILE
from .results import Race, Result, Target
from .timing import Cost, timed_python

FILES, SLICES, SERIES = 50_000, 25, 8


def write_export(sample: Path, folder: Path, count: int) -> None:
    image = pydicom.dcmread(sample)
    image.Rows = image.Columns = 4
    image.PixelData = bytes(16 * image.BitsAllocated // 8)
    image.PatientID, image.StudyInstanceUID = "patient@@@@@", "2.25.177777777"
    image.SeriesInstanceUID, image.SOPInstanceUID = "2.25.188888888", "2.25.199999999"
    image.save_as(template := io.BytesIO())
    for number in range(count):
        series, exam = number // SLICES, number // (SLICES * SERIES)
        content = template.getvalue().replace(b"@@@@@", b"%05d" % exam)
        for digit, value in ((b"7", exam), (b"8", series), (b"9", number)):
            content = content.replace(b"2.25.1" + digit * 8, b"2.25.1%08d" % value)
        (place := folder / str(exam) / str(series)).mkdir(parents=True, exist_ok=True)
        (place / f"IM{number}").write_bytes(content)


def plain_loop(export: Path, study: Path) -> None:
    series = set()
    for path in files_of(export):
        header = pydicom.dcmread(path, stop_before_pixels=True)
        series.add((header.PatientID, header.StudyInstanceUID, header.SeriesInstanceUID))


def index(export: Path, study: Path) -> None:
    Index(study).update(files_of(export), silent)


def measure(work: Path) -> Result:
    def fresh(function: Callable[[Path, Path], None], name: str) -> Cost:
        script = f"import sys; from {__name__} import *; {function.__name__}(*map(Path, sys.argv[1:]))"
        return timed_python("-c", script, work / name, work / f"{name} study")

    for name, count in (("export", FILES), ("tenth", FILES // 10)):
        write_export(DICOM_FILE, work / name, count)
    loop, first, again = (fresh(function, "export") for function in (plain_loop, index, index))
    growth = first.gigabytes / fresh(index, "tenth").gigabytes
    return Result(
        targets=[Target("Peak memory of the DICOM index, over that for a tenth of the files", growth, most=1.2)],
        races=[
            Race(f"Indexing {FILES:,} DICOM files", first.seconds, "A pydicom loop", loop.seconds, 2),
            Race("Again, with nothing changed", again.seconds, "The same", loop.seconds),
        ],
    )
