"""Conversions between our geometry and SimpleITK's."""

import locale
import sys

import numpy as np
import SimpleITK as sitk

from .geometry import Grid, Volume, affine

if sys.platform == "win32":
    # ITK hands UTF-8 file names to the C runtime, which otherwise reads them in the legacy code page.
    locale.setlocale(locale.LC_CTYPE, ".UTF-8")


def grid_of(image: sitk.Image | sitk.ImageFileReader) -> Grid:
    """The grid of an image or of a header. A 2D image is one slice, 1 mm thick."""
    dimension = image.GetDimension()
    used = min(dimension, 3)
    steps, origin = np.eye(3), np.zeros(3)
    all_steps = np.reshape(image.GetDirection(), (dimension, dimension)) * image.GetSpacing()
    steps[:used, :used] = all_steps[:used, :used]
    origin[:used] = image.GetOrigin()[:used]
    return Grid(tuple(reversed((*image.GetSize(), 1)[:3])), affine(steps[:, ::-1], origin))


def volume_view(image: sitk.Image) -> Volume:
    """The image's voxels without a copy: valid only while `image` lives. Components come last."""
    grid = grid_of(image)
    components = image.GetNumberOfComponentsPerPixel()
    shape = grid.shape if components == 1 else (*grid.shape, components)
    return Volume(sitk.GetArrayViewFromImage(image).reshape(shape), grid)


def to_image(volume: Volume) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.voxels, isVector=False)
    grid = volume.grid
    image.SetOrigin(grid.to_lps[:3, 3].tolist())
    image.SetSpacing(grid.spacing_mm[::-1].tolist())
    image.SetDirection((grid.to_lps[:3, :3] / grid.spacing_mm)[:, ::-1].ravel().tolist())
    return image


def to_transform(matrix: np.ndarray) -> sitk.Transform:
    """An Euler transform if the matrix is rigid, else an affine one."""
    linear = matrix[:3, :3]
    left, _, right = np.linalg.svd(linear)
    rigid = np.allclose(linear, left @ right, atol=1e-6) and np.linalg.det(linear) > 0
    transform = sitk.Euler3DTransform() if rigid else sitk.AffineTransform(3)
    transform.SetMatrix((left @ right if rigid else linear).ravel().tolist())
    transform.SetTranslation(matrix[:3, 3].tolist())
    return transform


def to_matrix(transform: sitk.Transform) -> np.ndarray:
    """The matrix of any linear 3D transform, with its centre of rotation folded in."""
    origin = np.array(transform.TransformPoint((0.0, 0.0, 0.0)))
    columns = [np.array(transform.TransformPoint(axis)) - origin for axis in np.eye(3).tolist()]
    return affine(np.transpose(columns), origin)
