"""A MedMNIST file: arrays of images and labels for the official train, val and test splits."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from ...errors import InputError
from ...imaging.geometry import Volume
from ...imaging.reading import check_size, pixel_grid, write_nifti, write_picture
from ...progress import Stage
from ..memo import stamp
from ..sources import SINGLE_SEQUENCE, Cohort, Request

MOST_EXPANDED_BYTES = 50_000_000_000
MOST_IMAGES = 250_000

_SPLITS = ("train", "val", "test")
_MOST_BYTES_AT_ONCE = 1_000_000_000
_ORGANS = "bladder,femur-left,femur-right,heart,kidney-left,kidney-right,liver,lung-left,lung-right,pancreas,spleen"
# By label number, as the MedMNIST project names them. Other sets keep their numbers.
_CLASSES = {
    "adrenalmnist3d": "normal,hyperplasia",
    "breastmnist": "malignant,normal or benign",
    "fracturemnist3d": "buckle,nondisplaced,displaced",
    "nodulemnist3d": "benign,malignant",
    "octmnist": "choroidal neovascularization,diabetic macular edema,drusen,normal",
    "organamnist": _ORGANS,
    "organcmnist": _ORGANS,
    "organsmnist": _ORGANS,
    "organmnist3d": "liver,kidney-right,kidney-left,femur-right,femur-left,bladder,heart,lung-right,lung-left,"
    "spleen,pancreas",
    "pneumoniamnist": "normal,pneumonia",
    "synapsemnist3d": "inhibitory,excitatory",
    "vesselmnist3d": "vessel,aneurysm",
}


def recognises(source: Path) -> bool:
    return source.suffix.lower() == ".npz" and source.is_file()


def read(request: Request) -> Cohort:
    if request.labels:
        raise InputError("A MedMNIST file holds its own labels.", "Leave out --labels.")
    try:
        with zipfile.ZipFile(request.source) as archive:
            return _read_archive(archive, request)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise InputError(
            f"{request.source} cannot be read as a MedMNIST file ({error}).",
            "It may be cut short: download it again. It needs `train_images`, `train_labels` and so on.",
        ) from error


def _read_archive(archive: zipfile.ZipFile, request: Request) -> Cohort:
    if (expanded := sum(member.file_size for member in archive.infolist())) > MOST_EXPANDED_BYTES:
        raise InputError(
            f"{request.source} expands to {expanded / 1e9:.0f} GB; the limit is {MOST_EXPANDED_BYTES // 10**9} GB.",
            "Take the set at a lower resolution.",
        )
    splits = [split for split in _SPLITS if f"{split}_images.npy" in archive.namelist()] or ["train"]
    labels = {split: _labels(archive, split, request) for split in splits}
    # The images were brought to one 8-bit range by their publishers, and many are bare shapes with no tissue.
    cohort = Cohort([SINGLE_SEQUENCE], has_geometry=False, scaling={SINGLE_SEQUENCE: "255"})
    stage = Stage(request.listener, "Unpacking images", sum(map(len, labels.values())))
    source = stamp(request.source)
    for split in splits:
        images = _entries(archive, f"{split}_images", request.source)
        for index, (image, label) in enumerate(zip(images, labels[split], strict=True)):
            case = f"{split}_{index:04}"
            is_picture = image.dtype == np.uint8 and (image.ndim == 2 or image.shape[2:] == (3,))
            path = request.converted_path(case, SINGLE_SEQUENCE, ".png" if is_picture else ".nii.gz", source)
            if not path.is_file() and is_picture:
                write_picture(path, image)
            elif not path.is_file():
                grid = pixel_grid(image.shape)
                write_nifti(path, Volume(image.reshape(grid.shape), grid))
            cohort.add({"case": case, "label": label, "split": split, SINGLE_SEQUENCE: str(path)})
            stage.advance()
    return cohort


def _labels(archive: zipfile.ZipFile, split: str, request: Request) -> list[str]:
    rows = [row.ravel().tolist() for row in _entries(archive, f"{split}_labels", request.source)]
    columns = [str(number) for number in range(len(rows[0]) if rows else 1)]
    if len(columns) > 1 and request.label not in columns:
        raise InputError(
            f"{request.source} has {len(columns)} labels for each image.",
            f"Choose one with --label, from 0 to {columns[-1]}.",
        )
    column = int(request.label or 0) if len(columns) > 1 else 0
    known = _CLASSES.get(re.split(r"[^a-z0-9]", request.source.name.lower())[0])
    names = dict(enumerate(known.split(","))) if known else {}
    return [names.get(row[column], f"{row[column]:g}") for row in rows]


def _entries(archive: zipfile.ZipFile, name: str, path: Path) -> Iterator[np.ndarray]:
    """One entry of the array at a time, since a whole split may not fit in memory."""
    with archive.open(f"{name}.npy") as file:
        shape, by_columns, dtype = _header(file)
        if dtype.kind not in "uif" or not 1 <= len(shape) <= 4:
            raise ValueError(f"{name} is not an array of numbers")
        check_size(shape[1:], f"{name} of {path}")
        size = math.prod(shape[1:]) * dtype.itemsize
        if shape[0] * size > archive.getinfo(f"{name}.npy").file_size:
            raise ValueError(f"{name} claims more than it holds")
        if shape[0] > MOST_IMAGES or size * (shape[0] if by_columns else 1) > _MOST_BYTES_AT_ONCE:
            raise InputError(
                f"{name} of {path} is too large: the limits are {MOST_IMAGES:,} images, and 1 GB read at once.",
                "Save a part of it, in C order.",
            )
        if by_columns:
            yield from np.frombuffer(file.read(), dtype).reshape(shape, order="F")
        else:
            yield from (np.frombuffer(file.read(size), dtype).reshape(shape[1:]) for _ in range(shape[0]))


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    return (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)
