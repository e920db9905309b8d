"""Indexing a DICOM export against a pydicom loop over its headers, and a study of 5,000 cases.

python -m benchmarks.dicom SAMPLE [--files 50000]

The export is synthetic: copies of the header of the DICOM file SAMPLE, with new IDs and tiny pixels.
"""

import argparse
import io
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pydicom

from TumorTransformerLib.progress import silent
from TumorTransformerLib.study.cases import Case
from TumorTransformerLib.study.dicom.index import Index, files_of
from TumorTransformerLib.study.edits import edit_cases
from TumorTransformerLib.study.store import Study
from TumorTransformerLib.study.worklist import worklist

SLICES, SERIES, CASES, SEQUENCES = 25, 8, 5000, 8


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


def measured(work: Callable[[Path, Path], None], export: Path, study: Path) -> tuple[float, float]:
    """Seconds, and this process's peak megabytes."""
    seconds = timed(lambda: work(export, study))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare_indexing(sample: Path, count: int, scratch: Path) -> None:
    for name, files in (("export", count), ("tenth", count // 10)):
        write_export(sample, scratch / name, files)
    rows = {
        f"pydicom loop, {count:,} files": (plain_loop, "export", "none"),
        "Index": (index, "export", "a"),
        "Index again, nothing changed": (index, "export", "a"),
        "Index a tenth as many": (index, "tenth", "b"),
    }
    print("| Work | Seconds | Against the loop | Peak MB |\n|---|---|---|---|")
    baseline = None
    for title, (work, export, study) in rows.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            seconds, megabytes = fresh.submit(measured, work, scratch / export, scratch / study).result()
        baseline = baseline or seconds
        ratio = f"{baseline / seconds:.1f}x" if export == "export" else ""
        print(f"| {title} | {seconds:.1f} | {ratio} | {megabytes:.0f} |", flush=True)


def time_large_study(folder: Path) -> None:
    names = [f"S{number}" for number in range(SEQUENCES)]
    cases = [
        Case(f"P{n:04}", {name: folder / f"images/P{n:04}/{name}.nii.gz" for name in names}, label="ab"[n % 2])
        for n in range(CASES)
    ]
    study = Study(folder, names[0], dict.fromkeys(names, "tissue"), cases, [])
    print(f"\n| {CASES:,} cases of {SEQUENCES} sequences | Seconds |\n|---|---|")
    for title, work in {
        "Save": study.save,
        "Open": lambda: Study.open(folder),
        "Edit a label and open again": lambda: (edit_cases(folder, {"P0007": {"label": "c"}}), Study.open(folder)),
        "List for the worklist": lambda: worklist(study, {}),
    }.items():
        print(f"| {title} | {timed(work):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--files", type=int, default=50_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare_indexing(options.sample, options.files, Path(scratch))
        time_large_study(Path(scratch) / "study")


if __name__ == "__main__":
    main()
