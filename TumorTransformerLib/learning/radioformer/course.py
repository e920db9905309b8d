"""RadioFormer's examples: crops for an encoder that learns, or its cached tokens for a frozen one."""

import copy
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from ...models import chance
from ...models.measurements import log_size
from ...models.radioformer import RadioFormer
from ...models.slice_encoder import SliceEncoder
from ...progress import Listener
from ...study.prepared import PreparedCase
from ..cohorts import CohortArrays
from ..devices import Compute
from ..frozen import encoder_name, for_inference, shared_encoder
from ..methods import Course
from ..plan import Plan
from ..trainer import Lesson
from .windows import TRAINING_VIEWS, random_windows

# Raise this whenever tokens are computed differently, so that no stale one is reused.
TOKEN_METHOD = 1


class RadioFormerCourse(Course):
    def __init__(self, plan: Plan, model_folder: Path, compute: Compute, listener: Listener) -> None:
        super().__init__(plan, model_folder, compute, listener)
        self._sizes = torch.tensor([log_size(case) for case in plan.cases])
        if self.config.frozen:
            self._encoder = shared_encoder(SliceEncoder, self.config, model_folder, compute)
        else:
            self._encoder = SliceEncoder.pretrained(self.config)

    def start(self, fold: int) -> tuple[RadioFormer, Lesson]:
        plan, training, frozen = self.plan, self.plan.folds.training(fold), self.config.frozen
        network = RadioFormer(copy.deepcopy(self._encoder), len(plan.prepared.sequences), len(plan.classes))
        network.typical_size.copy_(self._sizes[training].nanmean().nan_to_num())
        loss = partial(self._loss, network, self._tokens if frozen else self.crops)
        return network, Lesson(training, plan.labels[training], loss, not frozen)

    def _loss(self, network: RadioFormer, arrays: CohortArrays, indices: Tensor) -> Tensor:
        """On one random view of each of these cases."""
        present, frozen = self.thinned(indices), self.config.frozen
        windows = None if frozen else random_windows(arrays.take(indices), self.schedule.rotation_degrees)
        with self.compute.autocast(not frozen):
            if windows is None:
                tokens = arrays.take(indices, chance.below(len(TRAINING_VIEWS), len(indices))).float()
            else:
                tokens = network.encoder(windows, present)
            logits = network(tokens, present, self._sizes[indices]).logits
        labels = self.labels(indices).repeat(len(logits))
        return functional.cross_entropy(logits.flatten(0, 1), labels, label_smoothing=self.schedule.label_smoothing)

    @cached_property
    def _tokens(self) -> CohortArrays:
        """Each case's (view, sequence, slice, patch, channel)."""
        prepared, compute, encoder = self.plan.prepared, self.compute, for_inference(self._encoder, self.compute)

        def encode(case: PreparedCase) -> Tensor:
            crops = torch.from_numpy(prepared.arrays(case)).to(compute.device)
            present = torch.from_numpy(prepared.present(case))
            return torch.cat([encoder(view.of(crops)[None], present[None]) for view in TRAINING_VIEWS])

        name = encoder_name(self._encoder, TOKEN_METHOD, TRAINING_VIEWS, encoder.token_width, compute.dtype)
        return CohortArrays.of_tokens(prepared, self.plan.cases, name, encode, compute, self.listener)


COURSE = RadioFormerCourse
