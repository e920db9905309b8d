"""A synthetic cohort whose class can only be read from how two sequences relate at a small nodule.

Each lesion holds one off-centre nodule that is brighter or darker than the lesion, at random, in
each sequence. The class says whether the two agree, so neither sequence alone tells anything.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..errors import InputError
from ..files import write_bytes, write_json
from ..imaging.geometry import AXIAL, IDENTITY, Grid, Volume, about, apply
from ..imaging.reading import write_nifti
from ..progress import Listener, in_parallel, silent
from ..study.tables import write_table

CLASSES = ("concordant", "discordant")
NODULE_RADIUS_MM = 4.5

_GRIDS = {
    "T1": Grid.centred((0, 0, 0), AXIAL, (2.0, 1.25, 1.25), (52, 104, 104)),
    "T2": Grid.centred((0, 0, 0), AXIAL, (2.5, 1.4, 1.4), (44, 96, 96)),
}
# Brightness of the organ, of the structures in it and of the lesion.
_CONTRASTS = {"T1": (1.0, 0.65, 1.3), "T2": (1.0, 1.45, 1.5)}
_NODULE_CONTRAST = 0.55
_ORGAN_MM = np.array([60.0, 56.0, 48.0])


@dataclass(frozen=True)
class Phantom:
    label: str
    scans: dict[str, Volume]
    mask: Volume
    nodule_mm: np.ndarray
    motion: np.ndarray
    """The true transform from T1 to T2."""


def make_phantom(number: int, seed: int = 0, misaligned: bool = True) -> Phantom:
    random = np.random.default_rng([seed, number])
    label = CLASSES[number % 2]
    sign = random.choice([-1, 1])
    signs = {"T1": sign, "T2": sign if label == "concordant" else -sign}
    centre_mm, radii_mm = random.uniform(-15, 15, 3), random.uniform(15, 21, 3)
    nodule_mm = centre_mm + random_direction(random) * (radii_mm - NODULE_RADIUS_MM - 1) * random.uniform(0.65, 0.95)
    turn = Rotation.from_rotvec(random_direction(random) * random.uniform(1, 6), degrees=True).as_matrix()
    motion = about(centre_mm, turn, random_direction(random) * random.uniform(4, 15))
    pattern = ndimage.gaussian_filter(random.normal(size=(40, 40, 40)), 1.3)
    pattern /= pattern.std()

    scans, masks = {}, {}
    for name, grid in _GRIDS.items():
        to_anatomy = np.linalg.inv(motion if name == "T2" and misaligned else IDENTITY) @ grid.to_lps
        points = apply(to_anatomy, np.moveaxis(np.indices(grid.shape), 0, -1))
        structures = ndimage.map_coordinates(pattern, np.moveaxis(points, -1, 0) / 4 + 20, order=1, mode="mirror")
        organ, structure, lesion = _CONTRASTS[name]
        masks[name] = _ball(points - centre_mm, radii_mm)
        values = organ + (structure - organ) * np.clip(3 * structures - 1, 0, 1)
        values += (lesion * random.uniform(0.92, 1.08) + 0.04 * structures - values) * masks[name]
        values += signs[name] * _NODULE_CONTRAST * _ball(points - nodule_mm, np.full(3, NODULE_RADIUS_MM))
        values = np.abs(values * _ball(points, _ORGAN_MM) + random.normal(0, 0.05, grid.shape))
        scans[name] = Volume((values * random.uniform(150, 600)).astype(np.int16), grid)
    mask = Volume((masks["T1"] > 0.5).astype(np.uint8), _GRIDS["T1"])
    return Phantom(label, scans, mask, nodule_mm, motion if misaligned else IDENTITY)


def claim_as_synthetic(folder: Path) -> None:
    """Mark a folder for synthetic results, unless it holds someone's real ones."""
    if not (notice := folder / "SYNTHETIC.txt").is_file():
        if taken := [name for name in ("scans", "study", "run", "predictions") if (folder / name).exists()]:
            raise InputError(f"{folder / taken[0]} exists, and is not from a demo.", "Choose another --out.")
        write_bytes(notice, b"Everything here is synthetic, and says nothing about real lesions.\n")


def write_phantoms(folder: Path, count: int, seed: int = 0, listener: Listener = silent) -> dict[str, np.ndarray]:
    """A folder per case, labels.csv, and what was planted in truth.json. Returns each nodule in LPS millimetres."""

    def write(case: str) -> dict[str, Any]:
        phantom = make_phantom(names.index(case), seed)
        for name, volume in (phantom.scans | {"mask": phantom.mask}).items():
            write_nifti(folder / case / f"{name}.nii.gz", volume)
        return {"label": phantom.label, "nodule_mm": phantom.nodule_mm.tolist(), "motion": phantom.motion.tolist()}

    names = [f"synthetic{number + 1:03}" for number in range(count)]
    truths = dict(zip(names, in_parallel(write, names, listener, "Generating synthetic cases"), strict=True))
    write_table(folder / "labels.csv", ("case", "label"), [{"case": case, **truth} for case, truth in truths.items()])
    write_json(folder / "truth.json", truths)
    return {case: np.array(truth["nodule_mm"]) for case, truth in truths.items()}


def random_direction(random: np.random.Generator) -> np.ndarray:
    vector = random.normal(size=3)
    return vector / np.linalg.norm(vector)


def _ball(offsets_mm: np.ndarray, radii_mm: np.ndarray) -> np.ndarray:
    """1 inside an ellipsoid, fading to 0 over about a voxel."""
    depth_mm = (1 - np.sqrt(np.square(offsets_mm / radii_mm).sum(axis=-1))) * radii_mm.mean()
    return np.asarray(np.clip(0.5 + depth_mm / 1.5, 0, 1))
