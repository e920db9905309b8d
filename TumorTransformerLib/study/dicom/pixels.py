"""Pixel data to arrays, and slices to a volume."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.pixels import iter_pixels

from ...errors import InputError
from ...imaging.geometry import Volume
from ...imaging.reading import check_size
from .headers import Header
from .placement import Placement

# pydicom's only decoders for these are under the GPL, or a second copy of the GDCM that SimpleITK has.
_THROUGH_ITK = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit)
_PIXEL_MODULE = slice(0x00280002, 0x00280104)


@contextmanager
def opened(path: Path) -> Iterator[Dataset]:
    """Whatever goes wrong with the file becomes a message that does not give its patient away."""
    dataset = Dataset()
    try:
        dataset = dcmread(path, force=True)
        dataset.file_meta.setdefault("TransferSyntaxUID", _syntax_as_read(dataset))
        yield dataset
    except InputError:
        raise
    except Exception as error:  # a damaged file can make pydicom and its decoders raise anything
        if isinstance(error, OSError) and error.filename and Path(error.filename) != path:
            raise
        syntax = getattr(dataset, "file_meta", {}).get("TransferSyntaxUID")
        raise InputError(
            f"{_safe_name(path, dataset)} cannot be decoded{f' ({syntax.name})' if syntax else ''}.",
            "It may be damaged, cut short or gone: export it again, uncompressed if you can.",
        ) from error


def decoded(dataset: Dataset, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """These frames' stored values. YBR becomes RGB here, and nowhere else."""
    count = int(dataset.get("NumberOfFrames") or 1)
    check_size((dataset.Columns, dataset.Rows, len(indices)), "Its header")
    if dataset.file_meta.TransferSyntaxUID in _THROUGH_ITK:
        check_size((dataset.Columns, dataset.Rows, count), "Its header")
        frames = _through_itk(dataset)
        yield from (frames[index] for index in indices)
    else:
        yield from iter_pixels(dataset, indices=indices)


def read_stack(frames: Sequence[Header], placement: Placement) -> Volume:
    """In the scanner's units. A missing slice is interpolated between its neighbours."""
    by_file = defaultdict(list)
    for at, frame in enumerate(frames):
        by_file[frame["path"]].append(at)
    slices: dict[int, np.ndarray] = {}
    for path, members in by_file.items():
        indices = [frames[at]["frame"] for at in members]
        with opened(Path(path)) as dataset:
            for at, index, stored in zip(members, indices, decoded(dataset, indices), strict=True):
                slices[at] = _rescaled(stored.reshape(placement.grid.shape[1:]), dataset, index)
    order = np.argsort(placement.slots)
    kind = np.result_type(*{plane.dtype for plane in slices.values()})
    voxels = np.empty(placement.grid.shape, kind)
    for k, rank in enumerate(np.interp(range(len(voxels)), placement.slots[order], range(len(order)))):
        below, share = slices[order[int(rank)]], rank % 1
        mixed = (1 - share) * below + share * slices[order[int(rank) + 1]] if share else below
        voxels[k] = np.rint(mixed) if share and kind.kind != "f" else mixed
    return Volume(voxels, placement.grid)


def _rescaled(stored: np.ndarray, dataset: Dataset, index: int) -> np.ndarray:
    groups = [
        *dataset.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1],
        *dataset.get("SharedFunctionalGroupsSequence", []),
    ]
    holder = next((item for group in groups for item in group.get("PixelValueTransformationSequence", ())), dataset)
    slope, intercept = float(holder.get("RescaleSlope") or 1), float(holder.get("RescaleIntercept") or 0)
    if (slope, intercept) == (1, 0):
        return stored
    values = (stored * slope + intercept).astype(np.float32)
    is_small_whole = slope.is_integer() and intercept.is_integer() and np.abs(values).max() < 2**15
    return values.astype(np.int16) if is_small_whole else values


def _through_itk(dataset: Dataset) -> np.ndarray:
    """ITK reads only files, and would rescale. So it gets a file of the pixels alone."""
    bare = dataset[_PIXEL_MODULE]
    bare.pop("FrameIncrementPointer", None)
    bare.pop("PixelSpacing", None)
    if bare.PhotometricInterpretation in ("MONOCHROME1", "PALETTE COLOR"):
        bare.PhotometricInterpretation = "MONOCHROME2"
    bare.add(dataset["PixelData"])
    bare.SOPClassUID, bare.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, uid.generate_uid()
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(path := Path(folder) / "pixels.dcm", enforce_file_format=True)
        return np.asarray(sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO")))


def _syntax_as_read(dataset: Dataset) -> uid.UID:
    return uid.ImplicitVRLittleEndian if dataset.original_encoding[0] else uid.ExplicitVRLittleEndian


def _safe_name(path: Path, dataset: Dataset) -> str:
    """Some exports put the patient's name or number in every file's name."""
    words = re.findall(r"\w{2,}", f"{dataset.get('PatientName', '')} {dataset.get('PatientID', '')}".casefold())
    if "SOPClassUID" in dataset and not any(word in path.name.casefold() for word in words):
        return f"The file {path.name}"
    return f"Image {dataset.get('InstanceNumber')}" if dataset.get("InstanceNumber") else "One of its files"
