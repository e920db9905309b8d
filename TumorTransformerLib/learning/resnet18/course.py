"""The baseline's examples: crops, mirrored left to right, shifted and turned a little."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ...models import chance
from ...models.planes import moved, turning
from ...models.resnet import ResNet18
from ...models.transfers import sent
from ..cohorts import CohortArrays
from ..methods import Course
from ..trainer import Lesson

_SHIFT = 0.12  # of half the width


class ResNetCourse(Course):
    def start(self, fold: int) -> tuple[ResNet18, Lesson]:
        plan, config, training = self.plan, self.config, self.plan.folds.training(fold)
        network = ResNet18(len(plan.prepared.sequences), len(plan.classes), config.slices, config.side)
        network.load_pretrained(config.encoder)
        return network, Lesson(training, plan.labels[training], partial(self._loss, network, self.crops))

    def _loss(self, network: ResNet18, crops: CohortArrays, indices: Tensor) -> Tensor:
        kept = sent(self.thinned(indices), self.compute.device)
        slices = network.slices(crops.take(indices)[:, :-1]) * kept[:, None, :, None, None]
        draws = chance.each_case(lambda rows: 2 * torch.rand(4, rows).T - 1, len(indices))
        linear = turning(draws[:, 0] * self.schedule.rotation_degrees)
        linear[draws[:, 1] < 0, :, 0] *= -1
        seen = moved(slices.flatten(1, 2), linear, _SHIFT * draws[:, 2:], slices.shape[3:]).view(slices.shape)
        with self.compute.autocast():
            logits = network(seen)
        return functional.cross_entropy(logits, self.labels(indices), label_smoothing=self.schedule.label_smoothing)


COURSE = ResNetCourse
