"""The part of a crop that the network sees: fixed views, and random ones made on the device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...imaging.crop_geometry import CROP_SHAPE, WINDOW_SHAPE
from ...models import chance
from ...models.planes import moved, turning
from ...models.transfers import sent


@dataclass(frozen=True)
class View:
    corner: tuple[int, int, int]
    flips: tuple[int, ...] = ()
    transposed: bool = False

    def of(self, crops: Tensor) -> Tensor:
        depth, rows, columns = (slice(at, at + size) for at, size in zip(self.corner, WINDOW_SHAPE, strict=True))
        window = crops[..., depth, rows, columns].flip(self.flips)
        return (window.mT if self.transposed else window).float().contiguous()


CENTRE = View((1, 8, 8))
# A frozen encoder sees each case in these ways: mirrored, turned, and with its patches cut elsewhere.
TRAINING_VIEWS = (
    CENTRE,
    View((0, 0, 0), (-1,)),
    View((2, 16, 0), (-2, -3), transposed=True),
    View((1, 0, 16), (-1, -2), transposed=True),
    View((2, 4, 12), (-2,)),
    View((0, 12, 4), (-3,), transposed=True),
)


def random_windows(crops: Tensor, rotation_degrees: float) -> Tensor:
    """Flip each axis or not, rotate in plane and cut a random window, all in one interpolation."""
    batch, channels = crops.shape[:2]
    depth, side = WINDOW_SHAPE[:2]
    first = chance.below(CROP_SHAPE[0] - depth + 1, batch, 1)
    slices = first + torch.where(chance.uniform(batch, 1) < 0.5, torch.arange(depth), torch.arange(depth).flip(0))
    turn = turning(chance.either_way(batch) * rotation_degrees)
    flips = torch.where(chance.uniform(batch, 1, 2) < 0.5, -1.0, 1.0)
    slack = (CROP_SHAPE[1] - side) // 2
    shift = (chance.below(2 * slack + 1, batch, 2) - slack) * 2 / CROP_SHAPE[1]

    stacked = torch.stack([crop[:, index] for crop, index in zip(crops, sent(slices, crops.device), strict=True)])
    # Zero is normal tissue in our scaling, and black in the paper's.
    windows = moved(stacked.flatten(1, 2), turn * flips * side / CROP_SHAPE[1], shift, (side, side))
    return windows.unflatten(1, (channels, depth))
