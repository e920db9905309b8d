"""From one case's aligned scans to the arrays that a network sees."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
from scipy import ndimage

from ..errors import Effect, InputError
from .crop_geometry import POINT_BOX_MM, CropSettings, crop_grid, tissue_grid
from .geometry import Grid, Volume
from .intensities import (
    Scale,
    compress,
    fixed_scale,
    foreground,
    lesion_statistics,
    min_max_scale,
    own_scale,
    tissue_scale,
)
from .lesions import Lesion
from .resampling import resample, resample_averaging
from .scaling import baseline_of

LEAST_COVERAGE = 0.5
# Below a half, so that statistics keep to the point itself.
_PERHAPS_LESION = 0.45


@dataclass(frozen=True)
class Remark:
    problem: str
    remedy: str
    effect: Effect = "note"


@dataclass
class Crops:
    grid: Grid
    lesion: np.ndarray  # each voxel's share of lesion, 0 to 1
    images: dict[str, np.ndarray] = field(default_factory=dict)  # only the usable sequences
    statistics: dict[str, list[float]] = field(default_factory=dict)
    remarks: list[Remark] = field(default_factory=list)


def normal_tissue(reference: Volume, lesion: Lesion | None) -> Volume:
    """The voxels whose median scales the intensities: body, near the lesion but not touching it."""
    grid = tissue_grid(reference.grid, lesion)
    tissue = foreground(resample(reference, grid), reference)
    if lesion is not None:
        tissue &= ~ndimage.binary_dilation(resample(lesion.mask, grid, outside=0) > 0)
    return Volume(tissue, grid)


def cut_crops(
    scans: Mapping[str, Volume],
    reference: str,
    lesion: Lesion | None,
    rules: Mapping[str, str],
    settings: CropSettings,
) -> Crops:
    """`scans` lie in the reference's space already: their grids were moved, and their voxels untouched.

    A crop is cut for each scan that `rules` names.
    """
    grid = crop_grid(scans[reference].grid, lesion, settings)
    if settings.layout == "picture":
        return _cut_picture(scans, lesion, rules, grid)
    crops = Crops(grid, _lesion_share(scans[reference], lesion, grid))
    inside = (crops.lesion >= crops.lesion.max() / 2) & _covered(scans[reference], grid)
    tissue = cache(partial(normal_tissue, scans[reference], lesion))
    cut = resample if settings.as_published else resample_averaging
    raw = {
        name: values
        for name in rules
        if name in scans and _usable(name, scans[name], values := cut(scans[name], grid), inside, crops)
    }
    if not raw:
        reasons = " ".join(remark.problem for remark in crops.remarks)
        raise InputError(f"No sequence shows the lesion. {reasons}".strip(), "Check its scans and its lesion mark.")
    scales = _scales(scans, raw, rules, tissue, crops.remarks)
    for name, values in raw.items():
        multiples = scales[name](values)
        crops.statistics[name] = lesion_statistics(multiples[inside & np.isfinite(values)])
        if settings.as_published:
            crops.images[name] = _filled(min_max_scale(values)(values), scans[name], grid)
        else:
            crops.images[name] = compress(_filled(multiples, scans[name], grid))
    return crops


def _cut_picture(scans: Mapping[str, Volume], lesion: Lesion | None, rules: Mapping[str, str], grid: Grid) -> Crops:
    """From 0 for black to 1 for white, with black around it. Nothing here depends on the lesion's mark."""
    names = [name for name in rules if name in scans]
    if len(names) != 1 or scans[names[0]].grid.shape[0] != 1:
        raise InputError("This model reads one 2D image a case.", "Give each image a row, or choose another model.")
    scan = Volume(np.nan_to_num(scans[names[0]].voxels, posinf=0, neginf=0), scans[names[0]].grid)
    brightest = float(scan.voxels.max())
    if brightest == scan.voxels.min():
        raise InputError("The image is blank.", "Export it again.")
    image = resample_averaging(scan, grid, outside=0).clip(0) / (255 if 1 < brightest <= 255 else brightest)
    share = resample_averaging(lesion.mask, grid, outside=0) if lesion else np.zeros(grid.shape, np.float32)
    return Crops(grid, share, {names[0]: image}, {names[0]: lesion_statistics(Volume(image, grid).sample(5000))})


def _lesion_share(reference: Volume, lesion: Lesion | None, grid: Grid) -> np.ndarray:
    if lesion is None:
        return foreground(resample(reference, grid), reference).astype(np.float32)
    share = resample_averaging(lesion.mask, grid, outside=0)
    if lesion.kind != "point":
        return share
    # How far the lesion reaches is unknown, so what lies around the point may be lesion too.
    offsets_mm = (np.moveaxis(np.indices(grid.shape), 0, -1) - (np.array(grid.shape) - 1) / 2) * grid.spacing_mm
    return np.maximum(share, _PERHAPS_LESION * (np.linalg.norm(offsets_mm, axis=-1) <= POINT_BOX_MM / 2))


def _covered(scan: Volume, grid: Grid) -> np.ndarray:
    if scan.grid.contains(grid.corners_mm).all():
        return np.ones(grid.shape, bool)
    return resample(Volume(np.ones((1, 1, 1)), scan.grid.with_shape((1, 1, 1))), grid, outside=0) > 0


def _usable(name: str, scan: Volume, values: np.ndarray, inside: np.ndarray, crops: Crops) -> bool:
    valid = np.isfinite(values)
    if scan.voxels.dtype.kind == "f" and (invalid := int((~np.isfinite(scan.voxels)).sum())):
        if not valid[inside].any() and _covered(scan, crops.grid)[inside].any():
            raise InputError(f"Every voxel of the lesion in {name} is NaN or infinite.", f"Export {name} again.")
        crops.remarks.append(
            Remark(
                f"{name} has {invalid} NaN or infinite voxels.",
                "They were left out of the statistics, and filled from their neighbours.",
            )
        )
    if not valid[inside].any() or _covered(scan, crops.grid)[inside].mean() < LEAST_COVERAGE:
        problem = f"{name} does not cover the lesion, and counts as missing."
    elif not values[valid].any():
        problem = f"{name} is blank at the lesion, and counts as missing."
    else:
        return True
    crops.remarks.append(Remark(problem, "Check the scan, its alignment and the lesion mark.", "review"))
    return False


def _scales(
    scans: Mapping[str, Volume],
    raw: Mapping[str, np.ndarray],
    rules: Mapping[str, str],
    tissue: Callable[[], Volume],
    remarks: list[Remark],
) -> dict[str, Scale]:
    scales: dict[str, Scale] = {}
    shared: dict[str, Scale] = {}
    for name in raw:
        baseline = baseline_of(name, rules)
        if baseline is None:
            scales[name] = fixed_scale(rules[name], scans[name])
            continue
        if baseline not in shared:
            source = baseline if baseline in raw else name
            scale = tissue_scale(scans[source], resample(scans[source], tissue().grid)[tissue().voxels])
            shared[baseline] = scale or own_scale(scans[source], raw[source])
            if source != baseline:
                problem = f"{baseline} is missing, so {source} scales its series and enhancement will look weaker."
                remarks.append(Remark(problem, f"Add {baseline} if it exists.", "review"))
            if scale is None:
                problem = f"{source} shows no tissue around the lesion, so it is scaled by the lesion itself."
                remarks.append(Remark(problem, "Use scans that are not masked to the lesion.", "review"))
        scales[name] = shared[baseline]
    return scales


def _filled(values: np.ndarray, scan: Volume, grid: Grid) -> np.ndarray:
    """No signal beyond the scan, and the nearest valid value in holes inside it."""
    invalid = ~np.isfinite(values)
    if not invalid.any():
        return values
    covered = _covered(scan, grid)
    if (invalid & covered).any():
        nearest = ndimage.distance_transform_edt(invalid, grid.spacing_mm, False, return_indices=True)
        values = values[tuple(nearest)]
    return np.where(covered, values, 0)
