"""Intensities as multiples of normal tissue, and the statistics of a lesion."""

from dataclasses import dataclass

import numpy as np

from .geometry import Volume
from .scaling import ADC, CT, fixed_unit

PERCENTILES = (1, 5, 25, 50, 75, 95, 99)
STATISTICS = (*(f"percentile {rank}" for rank in PERCENTILES), "spread")

_LEAST_TISSUE_VOXELS = 30
_FOREGROUND_SHARE = 0.1


@dataclass(frozen=True)
class Scale:
    """Maps `zero` to 0 and `one` to 1."""

    zero: float
    one: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (values - self.zero) / (self.one - self.zero)


def foreground(values: np.ndarray, volume: Volume) -> np.ndarray:
    """Which of these values from `volume` are body and not air."""
    zero = _zero_of(volume)
    brighter = values[values > zero]
    return values > (zero + _FOREGROUND_SHARE * (np.percentile(brighter, 90) - zero) if brighter.size else zero)


def tissue_scale(volume: Volume, tissue_values: np.ndarray) -> Scale | None:
    """The median of normal tissue becomes 1. None if the scan shows no tissue around the lesion."""
    zero = _zero_of(volume)
    usable = tissue_values[tissue_values > zero]
    return Scale(zero, float(np.median(usable))) if usable.size >= _LEAST_TISSUE_VOXELS else None


def own_scale(volume: Volume, values: np.ndarray) -> Scale:
    """The last resort, for a scan that is masked down to its lesion."""
    zero = _zero_of(volume)
    brighter = values[values > zero]
    return Scale(zero, float(np.median(brighter)) if brighter.size else zero + 1)


def fixed_scale(rule: str, volume: Volume) -> Scale:
    if rule == CT:
        return Scale(-150.0, 50.0)  # just below fat, and soft tissue
    if rule == ADC:
        # 1 is 0.001 mm2/s, whichever of the three usual units the vendor chose.
        positive = (values := volume.sample())[values > 0]
        thousands = round(float(np.log10(np.percentile(positive, 75))) / 3) if positive.size else 0
        return Scale(0.0, 1000.0**thousands)
    return Scale(0.0, fixed_unit(rule) or 1.0)


def min_max_scale(values: np.ndarray) -> Scale:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return Scale(low, high if high > low else low + 1)


def compress(multiples: np.ndarray) -> np.ndarray:
    """Tissue becomes 0, no signal -2 and threefold signal 2: the pretrained range, with nothing clipped above."""
    return 2 * np.log2(1 + np.maximum(multiples, -0.5)) - 2


def lesion_statistics(multiples: np.ndarray) -> list[float]:
    values = compress(multiples)
    return [*np.percentile(values, PERCENTILES).tolist(), float(values.std())]


def looks_like_ct(volume: Volume) -> bool:
    values = volume.sample()
    air, water = np.abs(values + 1000) < 60, np.abs(values) < 150
    between = np.abs(values + 500) < 60
    return bool(values.size) and air.mean() > max(0.03, 3 * between.mean()) and water.mean() > 0.03


def _zero_of(volume: Volume) -> float:
    """No signal is 0, except in standardised or subtracted scans, where it is their lowest level."""
    values = volume.sample()
    return min(0.0, float(np.percentile(values, 1))) if (values < 0).any() else 0.0
