"""Image files to volumes, and back.

NIfTI goes through nibabel, because ITK's reader turns NaN into zero, pads a truncated file and
drops shear, all without a word. Every other format goes through SimpleITK.
"""

import math
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError
from numpy.lib.recfunctions import structured_to_unstructured
from PIL import Image

from ..errors import InputError
from ..files import atomic
from .geometry import AXIAL, Grid, Volume, affine
from .itk import grid_of, volume_view

MOST_VOXELS = 1_000_000_000
NOTABLE_SKEW_DEGREES = 0.005
PICTURE_ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_IJK_TO_KJI = [2, 1, 0, 3]
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_SCANNER_SPACE = 1
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_UNREADABLE = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    KeyError,
    MemoryError,
    zlib.error,
    ImageFileError,
    HeaderDataError,
)


@dataclass(frozen=True)
class ImageFile:
    """A file's content as stored: colours or segmentation layers are a last axis of the voxels."""

    volume: Volume
    metadata: dict[str, str]


def read_grid(path: Path) -> Grid:
    """Read and check the header alone."""
    with _explained(path):
        if _is_array(path):
            return _array(path).grid
        return _nifti_grid(nibabel.load(path), path) if _is_nifti(path) else _itk_header(path)[1]


def count_volumes(path: Path) -> int:
    """How many phases, echoes or b-values the file holds."""
    if path.suffix.lower() in (*PICTURE_ENDINGS, ".npy"):
        return 1
    with _explained(path):
        if _is_nifti(path):
            return math.prod(nibabel.load(path).shape[3:])
        reader = _itk_reader(path)
        is_colour = reader.GetPixelID() == sitk.sitkVectorUInt8 and reader.GetNumberOfComponents() in (3, 4)
        return int(math.prod(reader.GetSize()[3:]) * (1 if is_colour else reader.GetNumberOfComponents()))


def read_volumes(path: Path, indices: Sequence[int]) -> Iterator[Volume]:
    """Some of the volumes of a 4D file."""
    with _explained(path):
        if _is_nifti(path):
            nifti = nibabel.load(path, keep_file_open=True)
            grid = _checked(_nifti_placement(nifti), nifti.shape[:3], path)
            series = nifti.dataobj.reshape((*nifti.shape[:3], -1))
            yield from (Volume(series[..., index].T, grid) for index in indices)
            return
        reader = _itk_reader(path)
        check_size((*reader.GetSize(), reader.GetNumberOfComponents()), str(path))
        grid, voxels = _checked(grid_of(reader), reader.GetSize()[:3], path), sitk.GetArrayFromImage(reader.Execute())
        series = np.moveaxis(voxels, -1, 0) if reader.GetNumberOfComponents() > 1 else voxels
        yield from (Volume(series.reshape(-1, *grid.shape)[index], grid) for index in indices)


def read_file(path: Path) -> ImageFile:
    with _explained(path):
        if _is_nifti(path):
            nifti = nibabel.load(path, mmap=False)
            grid = _nifti_grid(nifti, path)
            voxels = np.asanyarray(nifti.dataobj).T.reshape(grid.shape)
            return ImageFile(Volume(structured_to_unstructured(voxels) if voxels.dtype.names else voxels, grid), {})
        if _is_array(path):
            mapped = _array(path)
            return ImageFile(Volume(np.array(mapped.voxels), mapped.grid), {})
        reader, grid = _itk_header(path)
        image = reader.Execute()
        view = volume_view(image)
        metadata = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys() if key.startswith("Segment")}
        return ImageFile(Volume(view.voxels.copy(), grid), metadata)


def read_volume(path: Path) -> Volume:
    """One scan, in canonical storage order."""
    return as_scan(read_file(path).volume, str(path))


def as_scan(volume: Volume, name: str) -> Volume:
    voxels = volume.voxels
    if voxels.ndim == 4:
        channels = voxels.shape[-1]
        is_picture = len(voxels) == 1 and voxels.dtype.kind == "u" and channels <= 4
        if not is_picture and (voxels.dtype != np.uint8 or channels not in (3, 4)):
            raise _several_volumes(name, channels)
        # Channel by channel, which is several times as fast as a mean over the last axis.
        colours = [voxels[..., at].astype(np.float32) for at in range(3 if channels > 2 else 1)]
        voxels = sum(colours[1:], colours[0]) / np.float32(len(colours))
    if np.iscomplexobj(voxels):
        raise InputError(f"{name} holds complex numbers.", "Save its magnitude instead.")
    return Volume(voxels, volume.grid).canonical()


def write_nifti(path: Path, volume: Volume) -> None:
    to_ras = _RAS_TO_LPS @ volume.grid.to_lps[:, _IJK_TO_KJI]
    nifti = nibabel.Nifti1Image(volume.voxels.T, to_ras)
    nifti.set_qform(to_ras, _SCANNER_SPACE)
    nifti.set_sform(to_ras, _SCANNER_SPACE)
    nifti.header.set_xyzt_units("mm")
    with atomic(path) as scratch:
        if volume.voxels.dtype.kind == "f" and path.suffix == ".gz":
            # Fractions repeat only in runs, and looking for nothing else is three times as fast.
            packer = zlib.compressobj(1, wbits=_GZIP_WINDOW, strategy=zlib.Z_RLE)
            scratch.write_bytes(packer.compress(nifti.to_bytes()) + packer.flush())
        else:
            nibabel.save(nifti, scratch)


def write_picture(path: Path, pixels: np.ndarray) -> None:
    """`pixels` is rows by columns, with any colours last."""
    with atomic(path) as scratch:
        Image.fromarray(pixels).save(scratch)


def pixel_grid(shape: tuple[int, ...]) -> Grid:
    """One unit a pixel, for pictures and arrays. A picture is one slice."""
    return Grid((1, *shape)[-3:], affine(AXIAL, 0))


def check_size(size: tuple[int, ...], name: str) -> None:
    if not 0 < math.prod(map(int, size)) <= MOST_VOXELS:
        raise InputError(
            f"{name} claims {' x '.join(map(str, size))} voxels; the limit is {MOST_VOXELS:,}.",
            "Crop the image, or export it again if its header is damaged.",
        )


def _is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _array(path: Path) -> Volume:
    voxels = np.load(path, mmap_mode="r", allow_pickle=False)
    if voxels.ndim < 2 or voxels.dtype.kind not in "buif":
        raise ValueError("it is not an array of pixels")
    grid = _checked(pixel_grid(voxels.shape[-3:]), voxels.shape[::-1], path)
    return Volume(voxels.reshape(grid.shape), grid)


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    if not path.is_file():
        found = "is a folder, not an image file" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {found}.", "Correct the path, or put the file back.")
    try:
        yield
    except InputError:
        raise
    except _UNREADABLE as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1].rstrip(".")
        raise InputError(
            f"{path} cannot be read as an image ({cause}).",
            "It may be damaged or cut short: export it again.",
        ) from error


def _itk_reader(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _itk_header(path: Path) -> tuple[sitk.ImageFileReader, Grid]:
    reader = _itk_reader(path)
    check_size((*reader.GetSize(), reader.GetNumberOfComponents()), str(path))
    grid = grid_of(reader)
    # A picture's dots per inch describe a printer, not the patient.
    if path.suffix.lower() in PICTURE_ENDINGS and grid.shape[0] == 1:
        grid = pixel_grid(grid.shape)
    return reader, _checked(grid, reader.GetSize(), path)


def _nifti_grid(nifti: nibabel.Nifti1Image, path: Path) -> Grid:
    grid = _checked(_nifti_placement(nifti), nifti.shape, path)
    # Found now, a short file is named at import, and no memory is set aside for voxels that it only claims.
    needed = nifti.dataobj.offset + math.prod(nifti.shape) * nifti.get_data_dtype().itemsize
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(size - 4)
        is_whole = int.from_bytes(file.read(), "little") == needed % 2**32 if path.suffix == ".gz" else size >= needed
    if not is_whole:
        # gzip ends with its length, but a file compressed in blocks only with that of the last.
        with ImageOpener(path) as stream:
            stream.seek(needed - 1)
            if not stream.read(1):
                raise EOFError("it ends before its last voxel")
    return grid


def _nifti_placement(nifti: nibabel.Nifti1Image) -> Grid:
    """Choose between the header's two geometries as ITK does, so that Slicer shows what we use."""
    shape = tuple(reversed((*nifti.shape, 1, 1)[:3]))
    sform, sform_code = nifti.header.get_sform(coded=True)
    qform, qform_code = nifti.header.get_qform(coded=True)
    if sform_code and (
        sform_code == _SCANNER_SPACE or not qform_code or Grid(shape, sform).skew_degrees > NOTABLE_SKEW_DEGREES
    ):
        to_lps = _RAS_TO_LPS @ sform
    elif qform_code:
        to_lps = _RAS_TO_LPS @ qform
    else:
        to_lps = affine(np.diag((*nifti.header.get_zooms(), 1, 1)[:3]), 0)
    to_lps[:3] *= _MILLIMETRES.get(nifti.header.get_xyzt_units()[0], 1.0)
    return Grid(shape, to_lps[:, _IJK_TO_KJI])


def _checked(grid: Grid, size: tuple[int, ...], path: Path) -> Grid:
    if (count := int(np.prod(size[3:]))) > 1:
        raise _several_volumes(str(path), count)
    check_size(size, str(path))
    if not np.isfinite(grid.to_lps).all() or grid.voxel_mm3 <= 1e-3 * grid.spacing_mm.prod():
        raise InputError(f"The header of {path} gives no usable voxel size or direction.", "Export it again.")
    return grid


def _several_volumes(name: str, count: int) -> InputError:
    return InputError(f"{name} holds {count} volumes (phases, echoes or b-values).", "Save each as a file of its own.")
