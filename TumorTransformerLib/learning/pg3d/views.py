"""Volumes as the network gets them: not negative, and under the symmetries that the cohort has."""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ...imaging.crop_geometry import CropSettings
from ...models import chance
from ...models.planes import moved, turning
from ...models.transfers import sent

_PAIRS = ((0, 1), (0, 2), (1, 2))
# Of the spread between volumes, by how much a symmetry may change their mean.
_TOLERANCE = 0.05
_MOST_VIEWS = 8
_SHIFT_SHARE, _GAIN = 1 / 14, 0.1


def signal(crops: Tensor, settings: CropSettings) -> Tensor:
    """The sequences without the lesion's channel: 0 for no signal, and about 1 for tissue."""
    images = crops[:, :-1].float()
    return images if settings.as_published else (images / 2).add_(1).clamp_(min=0)


@dataclass(frozen=True)
class Symmetry:
    order: tuple[int, ...]
    flips: tuple[int, ...]

    def of(self, volumes: Tensor) -> Tensor:
        return volumes.movedim([axis - 3 for axis in self.order], [-3, -2, -1]).flip([axis - 3 for axis in self.flips])

    def undone(self, volumes: Tensor) -> Tensor:
        return volumes.flip([axis - 3 for axis in self.flips]).movedim([-3, -2, -1], [axis - 3 for axis in self.order])


def find_symmetries(volumes: Tensor, sides: Tensor) -> Tensor:
    """From some training volumes (batch, sequence, k, j, i), and with no label. See `PG3D.symmetries`."""
    mean, spread = volumes.mean(dim=0), volumes.var(dim=0, correction=0).mean()
    lengths, sizes = mean.shape[1:], sides.flip(0).tolist()
    changed: list[Tensor | None] = [mean.flip(1 + axis) if lengths[axis] > 1 else None for axis in range(3)]
    changed += [
        mean.transpose(1 + a, 1 + b) if lengths[a] == lengths[b] and abs(sizes[a] / sizes[b] - 1) < 0.1 else None
        for a, b in _PAIRS
    ]
    # Chance alone changes a mean of n volumes by 2 / n of their spread.
    allowed = spread * (_TOLERANCE + 3 / len(volumes))
    return torch.tensor([other is not None and bool((mean - other).square().mean() < allowed) for other in changed])


def symmetry_group(symmetries: Tensor) -> list[Symmetry]:
    """The identity comes first."""
    may_flip, may_swap = symmetries[:3].tolist(), symmetries[3:].tolist()
    orders: list[tuple[int, ...]] = [(0, 1, 2)]
    if sum(may_swap) > 1:
        orders = list(itertools.permutations(range(3)))
    elif any(may_swap):
        a, b = _PAIRS[may_swap.index(True)]
        orders.append(tuple({a: b, b: a}.get(axis, axis) for axis in range(3)))
    flips = [axes for n in range(4) for axes in itertools.combinations([a for a in range(3) if may_flip[a]], n)]
    return [Symmetry(order, axes) for order in orders for axes in flips]


def prediction_views(symmetries: Tensor) -> list[Symmetry]:
    group = symmetry_group(symmetries)
    # A stride that shares no factor with the group's size walks through both its orders and its flips.
    return [group[7 * number % len(group)] for number in range(min(_MOST_VIEWS, len(group)))]


def augmented(stack: Tensor, sequences: int, group: list[Symmetry], degrees: float, zoom: float) -> Tensor:
    """(batch, channel, k, j, i): the sequences, then their prompts, which move with them."""
    batch, shape = len(stack), stack.shape[2:]
    reach = [round(_SHIFT_SHARE * length) for length in shape]
    mode = "constant" if shape[0] > 1 else "reflect"
    padded = functional.pad(stack, [step for step in reach[::-1] for _ in range(2)], mode)
    starts = (chance.uniform(batch, 3) * (2 * torch.tensor(reach) + 1)).long().tolist()
    stack = torch.stack(
        [
            group[pick].of(volume[:, k : k + shape[0], j : j + shape[1], i : i + shape[2]])
            for volume, (k, j, i), pick in zip(padded, starts, chance.below(len(group), batch).tolist(), strict=True)
        ]
    )
    if degrees or zoom:
        linear = turning(degrees * chance.either_way(batch)) * (1 + zoom * chance.either_way(batch, 1, 2))
        stack = moved(stack.flatten(1, 2), linear, torch.zeros(batch, 2), shape[1:], "reflection").view_as(stack)
    stack[:, :sequences] *= sent(1 + _GAIN * chance.either_way(batch, sequences, 1, 1, 1), stack.device)
    return stack
