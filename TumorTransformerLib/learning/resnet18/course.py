"""The baseline's examples: crops, mirrored left to right, shifted and turned a little."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...models.resnet import ResNet18
from ...progress import Listener
from ..cohorts import CohortArrays, thinned
from ..devices import Compute
from ..methods import Course
from ..plan import Plan
from ..trainer import Lesson

_SHIFT = 0.12  # of half the width


class ResNetCourse(Course):
    def __init__(self, plan: Plan, model_folder: Path, compute: Compute, listener: Listener) -> None:
        super().__init__(plan, model_folder, compute, listener)
        self._arrays = CohortArrays.of_crops(plan.prepared, plan.cases, compute)
        self._present = torch.tensor(np.array([plan.prepared.present(case) for case in plan.cases]))

    def start(self, fold: int) -> tuple[ResNet18, Lesson]:
        plan, config, training = self.plan, self.plan.recipe.network, self.plan.folds.training(fold)
        network = ResNet18(len(plan.prepared.sequences), len(plan.classes), config.slices, config.side)
        network.load_pretrained(config.encoder)
        return network, Lesson(training, plan.labels[training], partial(self._loss, network))

    def _loss(self, network: ResNet18, indices: Tensor) -> Tensor:
        schedule, device = self.plan.recipe.schedule, self.compute.device
        kept = thinned(self._present[indices], schedule.sequence_dropout).to(device)
        slices = network.slices(self._arrays.take(indices)[:, :-1]) * kept[:, None, :, None, None]
        with self.compute.autocast():
            logits = network(_moved(slices, schedule.rotation_degrees))
        labels = torch.from_numpy(self.plan.labels)[indices].to(device)
        return functional.cross_entropy(logits, labels, label_smoothing=schedule.label_smoothing)


def _moved(slices: Tensor, degrees: float) -> Tensor:
    angle, mirror, across, down = 2 * torch.rand(4, len(slices)) - 1
    cos, sin, sign = torch.deg2rad(angle * degrees).cos(), torch.deg2rad(angle * degrees).sin(), 1 - 2 * (mirror < 0)
    matrix = torch.stack([sign * cos, -sin, _SHIFT * across, sign * sin, cos, _SHIFT * down], dim=1).view(-1, 2, 3)
    planes = slices.flatten(1, 2)
    grid = functional.affine_grid(matrix.to(slices.device), list(planes.shape), align_corners=False)
    return functional.grid_sample(planes, grid, align_corners=False).view(slices.shape)


COURSE = ResNetCourse
