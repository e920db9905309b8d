"""RadioFormer's examples: crops for an encoder that learns, or its cached tokens for a frozen one."""

import copy
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...models.measurements import log_size
from ...models.radioformer import RadioFormer
from ...models.slice_encoder import SliceEncoder
from ...progress import Listener
from ...study.prepared import PreparedCase
from ..cohorts import CohortArrays, encoder_name, stored_encoder, thinned
from ..devices import Compute
from ..methods import Course
from ..plan import Plan
from ..saved import ENCODER
from ..trainer import Lesson
from .windows import TRAINING_VIEWS, random_windows

# Raise this whenever tokens are computed differently, so that no stale one is reused.
TOKEN_METHOD = 1


class RadioFormerCourse(Course):
    def __init__(self, plan: Plan, model_folder: Path, compute: Compute, listener: Listener) -> None:
        super().__init__(plan, model_folder, compute, listener)
        config, prepared = plan.recipe.network, plan.prepared
        self._labels = torch.tensor(plan.labels)
        self._sizes = torch.tensor([log_size(case) for case in plan.cases])
        self._present = torch.tensor(np.array([prepared.present(case) for case in plan.cases]))
        if config.frozen:
            builders = partial(SliceEncoder, config), partial(SliceEncoder.pretrained, config)
            self._encoder = stored_encoder(model_folder / ENCODER, *builders)
            name = encoder_name(self._encoder, TOKEN_METHOD, TRAINING_VIEWS, self._encoder.token_width, compute.dtype)
            encode = partial(self._tokens, for_inference(self._encoder, compute))
            self._arrays = CohortArrays.of_tokens(prepared, plan.cases, name, encode, compute, listener)
        else:
            self._encoder = SliceEncoder.pretrained(config)
            self._arrays = CohortArrays.of_crops(prepared, plan.cases, compute)

    def start(self, fold: int) -> tuple[RadioFormer, Lesson]:
        plan, training = self.plan, self.plan.folds.training(fold)
        network = RadioFormer(copy.deepcopy(self._encoder), len(plan.prepared.sequences), len(plan.classes))
        network.typical_size.copy_(self._sizes[training].nanmean().nan_to_num())
        return network, Lesson(training, plan.labels[training], partial(self._loss, network), not network.config.frozen)

    def _loss(self, network: RadioFormer, indices: Tensor) -> Tensor:
        """On one random view of each of these cases."""
        schedule, device, frozen = self.plan.recipe.schedule, self.compute.device, network.config.frozen
        present = thinned(self._present[indices], schedule.sequence_dropout).to(device)
        windows = None if frozen else random_windows(self._arrays.take(indices), schedule.rotation_degrees)
        with self.compute.autocast(not frozen):
            if windows is None:
                tokens = self._arrays.take(indices, torch.randint(len(TRAINING_VIEWS), indices.shape)).float()
            else:
                tokens = network.encoder(windows, present)
            logits = network(tokens, present, self._sizes[indices].to(device)).logits
        labels = self._labels[indices].to(device).repeat(len(logits))
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels, label_smoothing=schedule.label_smoothing)

    def _tokens(self, encoder: SliceEncoder, case: PreparedCase) -> Tensor:
        """(view, sequence, slice, patch, channel)."""
        crops = torch.from_numpy(self.plan.prepared.arrays(case)).to(self.compute.device)
        present = torch.from_numpy(self.plan.prepared.present(case)).to(self.compute.device)
        return torch.cat([encoder(view.of(crops)[None], present[None]) for view in TRAINING_VIEWS])


def for_inference(encoder: SliceEncoder, compute: Compute) -> SliceEncoder:
    """A copy whose ViT is cast once, which is faster than casting at every call."""
    fast = copy.deepcopy(encoder).to(compute.device).eval()
    fast.vit.to(compute.dtype)
    return fast


COURSE = RadioFormerCourse
