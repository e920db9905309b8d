"""Synthetic cohorts that are quick to write: scans in folders, the same as DICOM, pictures and ratings."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import dcmread
from scipy import ndimage
from scipy.spatial.transform import Rotation

from Testing.dicom_files import Exam
from TumorTransformerLib.imaging.geometry import AXIAL, Grid, Volume, about, apply
from TumorTransformerLib.imaging.reading import write_nifti
from TumorTransformerLib.jobs.phantoms import random_direction
from TumorTransformerLib.progress import in_parallel, silent
from TumorTransformerLib.study.ordered_categories import BIRADS
from TumorTransformerLib.study.tables import write_table

GRID = Grid.centred((0, 0, 0), AXIAL, (4.0, 1.5, 1.5), (20, 80, 80))
PICTURE = (240, 320)
SEQUENCES, READERS = ("T1", "T2"), ("R1", "R2", "R3")

_POINTS_MM = apply(GRID.to_lps, np.moveaxis(np.indices(GRID.shape), 0, -1)).astype(np.float32)
_ORGAN = np.linalg.norm(_POINTS_MM / (56, 54, 60), axis=-1) < 1
_PLACEHOLDER = "77777777"


def case_name(number: int) -> str:
    return f"P{number:08}"


def anatomy(seed: int, number: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each sequence's voxels, and the lesion's. In odd cases the lesion is mostly brighter."""
    random = np.random.default_rng([seed, number])
    pattern = ndimage.gaussian_filter(random.standard_normal(GRID.shape, np.float32), 5 / GRID.spacing_mm)
    structures = np.clip(3 * pattern / pattern.std() - 1, 0, 1)
    lesion = np.linalg.norm((_POINTS_MM - random.uniform(-10, 10, 3)) / random.uniform(10, 18, 3), axis=-1) < 1
    scans = {}
    for name, contrast in zip(SEQUENCES, (-0.35, 0.45), strict=True):
        values = np.where(lesion, random.normal(1.4 + 0.2 * (number % 2), 0.15), 1 + contrast * structures) * _ORGAN
        scans[name] = (np.abs(values + random.normal(0, 0.05, GRID.shape)) * random.uniform(150, 600)).astype(np.int16)
    return scans, lesion


def write_scans(folder: Path, count: int, seed: int) -> Path:
    """A folder per case, in which T2 is 4-12 mm and 1-6 degrees off. `table.csv` lists the same files."""

    def write(number: int) -> dict[str, object]:
        (scans, lesion), random = anatomy(seed, number), np.random.default_rng([seed, number, 1])
        turn = Rotation.from_rotvec(random_direction(random) * random.uniform(1, 6), degrees=True).as_matrix()
        moved = GRID.moved(about(GRID.centre_mm, turn, random_direction(random) * random.uniform(4, 12)))
        volumes = {
            "T1": Volume(scans["T1"], GRID),
            "T2": Volume(scans["T2"], moved),
            "mask": Volume(lesion.astype(np.uint8), GRID),
        }
        paths = {name: folder / "cases" / case_name(number) / f"{name}.nii.gz" for name in volumes}
        for name, path in paths.items():
            write_nifti(path, volumes[name])
        return {"case": case_name(number), "label": "ab"[number % 2], **paths}

    rows = in_parallel(write, range(count), silent, "")
    write_table(folder / "cases/labels.csv", ["case", "label"], rows)
    _write_rows(folder / "table.csv", rows)
    return folder / "cases"


def write_exams(folder: Path, count: int, seed: int) -> Path:
    """A file a slice, and `labels.csv` with a point in each lesion."""
    exam = Exam(folder / "template", f"P{_PLACEHOLDER}")
    headers = {
        name: [_header(path, f"{number}.{at}") for at, path in enumerate(exam.add(number, name, _blank()))]
        for number, name in enumerate(SEQUENCES, 1)
    }

    def write(number: int) -> dict[str, object]:
        scans, lesion = anatomy(seed, number)
        (place := folder / "exams" / case_name(number)).mkdir(parents=True)
        for name, voxels in scans.items():
            for at, (header, pixels) in enumerate(zip(headers[name], voxels, strict=True)):
                own = header.replace(_PLACEHOLDER.encode(), b"%08d" % number)
                (place / f"{name}-{at}.dcm").write_bytes(own + pixels.tobytes())
        point = dict(zip("xyz", _POINTS_MM[lesion].mean(axis=0).round().tolist(), strict=True))
        return {"patient": case_name(number), "label": "ab"[number % 2], **point}

    _write_rows(folder / "labels.csv", in_parallel(write, range(count), silent, ""))
    return folder / "exams"


def write_pictures(folder: Path, count: int, seed: int, shape: tuple[int, int] = PICTURE) -> Path:
    """Speckle with a dark nodule, and a cohort table with its box, category and pathology."""
    folder.mkdir(parents=True)
    points = np.moveaxis(np.indices(shape), 0, -1)

    def write(number: int) -> dict[str, object]:
        random, grade = np.random.default_rng([seed, number]), number % len(BIRADS)
        centre, radii = random.uniform(0.35, 0.65, 2) * shape, random.uniform(0.1, 0.2, 2) * shape
        echo = np.array(Image.fromarray(random.integers(60, 160, (12, 16), np.uint8)).resize(shape[::-1]), float)
        echo[np.linalg.norm((points - centre) / radii, axis=-1) < 1] *= 0.6 - 0.1 * grade
        path = folder / f"{case_name(number)}.png"
        Image.fromarray((echo * random.rayleigh(0.8, shape)).clip(0, 255).astype(np.uint8)).save(path, compress_level=1)
        corners = np.concatenate([centre - radii, centre + radii]).round().tolist()
        return {
            "case": case_name(number),
            "image": path,
            "label": BIRADS[grade],
            "pathology": "malignant" if grade + number // 5 % 3 > 2 else "benign",
            **dict(zip(("y_min", "x_min", "y_max", "x_max"), corners, strict=True)),
        }

    return _write_rows(folder / "cohort.csv", in_parallel(write, range(count), silent, ""))


def ratings(count: int, seed: int) -> np.ndarray:
    """(case, reader): the numbers of categories, mostly within one of each other."""
    random = np.random.default_rng(seed)
    return (random.integers(5, size=(count, 1)) + random.choice([-1, 0, 0, 1], (count, len(READERS)))).clip(0, 4)


def write_ratings(path: Path, count: int, seed: int) -> Path:
    rows = [dict(zip(READERS, row, strict=True)) for row in ratings(count, seed).tolist()]
    return _write_rows(path, [{"case": case_name(number), **row} for number, row in enumerate(rows)])


def _write_rows(path: Path, rows: Sequence[dict[str, object]]) -> Path:
    write_table(path, list(rows[0]), rows)
    return path


def _blank() -> Volume:
    return Volume(np.zeros(GRID.shape, np.int16), GRID)


def _header(path: Path, place: str) -> bytes:
    """All of a slice's file before its pixels, with a placeholder in each ID."""
    image, root = dcmread(path), f"2.25.1{_PLACEHOLDER}"
    image.StudyInstanceUID, image.FrameOfReferenceUID = root, f"{root}.0"
    image.SeriesInstanceUID, image.SOPInstanceUID = f"{root}.{image.SeriesNumber}", f"{root}.{place}"
    image.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()[: -len(image.PixelData)]
