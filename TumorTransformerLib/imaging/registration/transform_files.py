"""Reading and writing any linear ITK transform file."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ...errors import InputError
from ...files import atomic
from ..itk import to_matrix, to_transform

ENDINGS = (".tfm", ".txt", ".h5", ".mat")


def write_transform(path: Path, transform: np.ndarray) -> None:
    """Write in the ITK format that the ending names."""
    with atomic(path) as scratch:
        sitk.WriteTransform(to_transform(transform), str(scratch))


def read_transform(path: Path) -> np.ndarray:
    remedy = "Save a linear 3D transform there, or delete the file to have it computed again."
    try:
        transform = sitk.ReadTransform(str(path))
    except RuntimeError as error:
        raise InputError(f"{path} cannot be read as an ITK transform.", remedy) from error
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise InputError(f"{path} is not a linear 3D transform.", remedy)
    matrix = to_matrix(transform)
    if not np.isfinite(matrix).all() or abs(np.linalg.det(matrix)) < 1e-3:
        raise InputError(f"{path} flattens the image.", remedy)
    return matrix
