"""Rigid registration of many volumes of one sequence to one frame, all at once.

A pose is a 4 x 4 matrix from the frame's points to a volume's, in grid_sample's (i, j, k) coordinates. It maximises
normalised correlation by inverse-compositional Gauss-Newton steps, so that all volumes share one Jacobian.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

# Voxels along the longest side, and steps.
_LEVELS = ((8, 6), (16, 6), (32, 3), (64, 1))
_FINE_FROM = 32
_START_DEGREES = 30.0
_LONGEST_STEP = 0.25
_TIE = 1e-3
_AT_ONCE = 32
_FRAME_ROUNDS = 2


def warp(volumes: Tensor, poses: Tensor, padding: str = "border") -> Tensor:
    """(batch, channel, k, j, i), each sampled where its pose sends the voxels."""
    grid = _points(volumes.shape[2:], volumes.device) @ poses[:, :3].mT
    return _sampled(volumes, grid, padding).view(volumes.shape)


class PoseFinder:
    """For one frame. `sides` are its true proportions along i, j and k, and `mirrors` the axes among those that may
    be reversed."""

    def __init__(self, frame: Tensor, sides: Tensor, mirrors: tuple[int, ...] = ()) -> None:
        self._identity, self._mirrors, self._levels = torch.eye(4, device=frame.device), mirrors, []
        if frame.std() == 0:
            return
        generators = _generators(sides / sides.max(), frame.shape[0] == 1)
        turns = generators[len(generators) // 2 + len(generators) % 2 :] * math.radians(_START_DEGREES)
        starts = torch.cat([self._identity[None], torch.matrix_exp(turns), torch.matrix_exp(-turns)])
        for axis in mirrors:
            starts = torch.cat([starts, starts * (1 - 2 * self._identity[axis])])
        self._starts, self._centre, reach = starts, _centres(frame[None])[0], max(9, 2 * max(frame.shape))
        self._levels = [_Level(frame, generators, side, steps) for side, steps in _LEVELS if side < reach]

    def __call__(self, volumes: Tensor) -> Tensor:
        """`volumes` is (batch, k, j, i)."""
        if not self._levels:
            return self._identity.expand(len(volumes), 4, 4)
        return torch.cat([self._find(part) for part in volumes.float().split(_AT_ONCE)])

    def _find(self, volumes: Tensor) -> Tensor:
        poses, by_mirror = self._starts.repeat(len(volumes), 1, 1, 1), (2 ** len(self._mirrors), -1)
        poses[..., :3, 3] = _centres(volumes)[:, None] - poses[..., :3, :3] @ self._centre
        poses, scores = self._levels[0].refine(volumes, poses)
        # At this size a mirror image scores much the same, so the best of each goes on.
        best = scores.unflatten(1, by_mirror).topk(1 if self._mirrors else 2).indices
        poses = poses.unflatten(1, by_mirror).take_along_dim(best[..., None, None], dim=2).flatten(1, 2)
        for level in self._levels[1:] or self._levels:
            poses, scores = level.refine(volumes, poses)
            # A near tie goes to the first, so that noise does not mirror a symmetrical organ.
            scores[:, 0] += _TIE
            poses = poses.take_along_dim(scores.argmax(dim=1)[:, None, None, None], dim=1)
        return poses[:, 0]


def find_poses(frame: Tensor, volumes: Tensor, sides: Tensor, mirrors: tuple[int, ...] = ()) -> Tensor:
    return PoseFinder(frame, sides, mirrors)(volumes)


def common_frame(volumes: Tensor, sides: Tensor, mirrors: tuple[int, ...] = ()) -> Tensor:
    """The mean of these volumes once they are aligned, starting from the most typical."""
    coarse = functional.normalize(_centred(shrunk(volumes.float(), _LEVELS[0][0]).flatten(1)), dim=1)
    frame = volumes[(coarse @ coarse.T).sum(dim=1).argmax()].float()
    for _ in range(_FRAME_ROUNDS):
        frame = warp(volumes.float()[:, None], find_poses(frame, volumes, sides, mirrors)).mean(dim=0)[0]
    return frame


def shrunk(volumes: Tensor, side: int) -> Tensor:
    """(batch, k, j, i), averaged down until no side is longer than this."""
    # A picture has few pixels, and can afford more.
    shape = [min(length, side * (2 if volumes.shape[1] == 1 else 1)) for length in volumes.shape[1:]]
    return functional.interpolate(volumes[:, None], shape, mode="area")[:, 0]


class _Level:
    def __init__(self, frame: Tensor, generators: Tensor, side: int, steps: int) -> None:
        self._side, self._steps, self._generators = side, steps, generators
        self._is_fine = side >= _FINE_FROM
        small = self._smoothed(frame[None])[0]
        self._points = _points(small.shape, small.device)
        slopes = torch.stack(
            [
                torch.gradient(small, dim=dim)[0] * small.shape[dim] / 2 if small.shape[dim] > 1 else 0 * small
                for dim in (2, 1, 0)
            ]
        ).flatten(1)
        jacobian = ((generators @ self._points.T)[:, :3] * slopes).sum(dim=1)
        # A volume is the frame times a gain, plus an offset, plus the Jacobian times the step. Once the two nearly
        # match, the gain may slope, as a coil's does. Any earlier, a slope would be mistaken for a shift.
        ramps = self._points.T[: 3 - (small.shape[0] == 1)] if self._is_fine else self._points.T[:0]
        looks = _centred(small.flatten() * torch.cat([self._points.T[3:], ramps]))
        inverse = torch.linalg.pinv(torch.cat([looks, _centred(jacobian)]).cpu()).to(small.device)
        self._solver = torch.cat([inverse[:, :1], inverse[:, len(looks) :]], dim=1)
        self._looks = torch.linalg.qr(looks.T.cpu()).Q.to(small.device)

    def refine(self, volumes: Tensor, poses: Tensor) -> tuple[Tensor, Tensor]:
        """`poses` is (batch, start, 4, 4). Returns the best that each start reached, and its correlation."""
        small = self._smoothed(volumes)[:, None]
        best, best_scores = poses, poses.new_full(poses.shape[:2], -2.0)
        for _ in range(self._steps + 1):
            grid = (self._points @ poses[:, :, :3].mT).flatten(1, 2)
            values = _centred(_sampled(small, grid, "border").view(*poses.shape[:2], -1))
            solution = values @ self._solver
            scores = (functional.normalize(values, dim=2) @ self._looks).norm(dim=2) * solution[..., 0].sign()
            best = torch.where((scores > best_scores)[..., None, None], poses, best)
            best_scores = torch.maximum(scores, best_scores)
            step = solution[..., 1:] / solution[..., :1].clamp(min=1e-6)
            step = step * (_LONGEST_STEP / step.norm(dim=2, keepdim=True).clamp(min=_LONGEST_STEP))
            poses = poses @ torch.matrix_exp(-torch.tensordot(step, self._generators, 1))
        return best, best_scores

    def _smoothed(self, volumes: Tensor) -> Tensor:
        small = shrunk(volumes, self._side)
        for dim, length in enumerate(small.shape[1:], 1):
            if length > 2 and not self._is_fine:
                padded = torch.cat([small.narrow(dim, 0, 1), small, small.narrow(dim, length - 1, 1)], dim)
                small = (padded.narrow(dim, 0, length) + 4 * small + padded.narrow(dim, 2, length)) / 6
        return small


def _generators(sides: Tensor, flat: bool) -> Tensor:
    """Shifts, then turns, that are rigid in a box of these proportions."""
    shifts, turns = ((0, 1), ((0, 1),)) if flat else ((0, 1, 2), ((0, 1), (0, 2), (1, 2)))
    generators = sides.new_zeros(len(shifts) + len(turns), 4, 4)
    for axis in shifts:
        generators[axis, axis, 3] = 1 / sides[axis]
    for number, (a, b) in enumerate(turns, len(shifts)):
        generators[number, a, b], generators[number, b, a] = -sides[b] / sides[a], sides[a] / sides[b]
    return generators


def _points(shape: torch.Size, device: torch.device) -> Tensor:
    """Every voxel's centre, as (i, j, k, 1)."""
    axes = [(2 * torch.arange(length, device=device) + 1) / length - 1 for length in shape]
    return functional.pad(torch.cartesian_prod(*axes).flip(1), (0, 1), value=1.0)


def _sampled(volumes: Tensor, points: Tensor, padding: str) -> Tensor:
    return functional.grid_sample(volumes, points[:, None, None], padding_mode=padding, align_corners=False)


def _centres(volumes: Tensor) -> Tensor:
    small = shrunk(volumes, _LEVELS[0][0])
    mass = small.flatten(1) - small.flatten(1).amin(dim=1, keepdim=True) + 1e-9
    return (mass @ _points(small.shape[1:], small.device))[:, :3] / mass.sum(dim=1, keepdim=True)


def _centred(values: Tensor) -> Tensor:
    return values - values.mean(dim=-1, keepdim=True)
