"""The masked autoencoder, trained once for each set of patients and kept for every later run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...files import digest
from ...models import chance
from ...models.config import PG3DConfig
from ...models.pg3d.encoder import MaskedAutoencoder
from ...models.transfers import sent
from ...progress import Listener, Stage
from ...study.prepared import Prepared, PreparedCase
from ..cohorts import CohortArrays, present_in
from ..devices import Compute
from ..recipes import Recipe, Schedule
from ..trainer import Lesson, Trainer, reseed, step_count
from .views import signal

# Raise this whenever pretraining changes, so that no stale encoder is reused.
PRETRAINING_METHOD = 1
_DECIDING = ("slab", "stem", "width", "depth", "heads", "mlp_ratio", "mask_ratio", "decoder_width", "decoder_depth")
_LEAST_RATE = 1e-3


def pretrained_encoder(
    prepared: Prepared, cases: Sequence[PreparedCase], recipe: Recipe, compute: Compute, listener: Listener
) -> dict[str, Tensor]:
    """It is found by the very cases that it saw, so no run can be given one that saw its test patients."""
    config, cases = recipe.network, sorted(cases, key=lambda case: case.key)
    schedule = replace(
        recipe.schedule,
        epochs=config.pretraining_epochs,
        least_steps=round(recipe.schedule.least_steps * recipe.pretraining_share),
        learning_rate=max(recipe.schedule.learning_rate, _LEAST_RATE),
        encoder_rate_share=1.0,
    )
    settings = [getattr(config, name) for name in _DECIDING], step_count(schedule, len(cases)), schedule.batch_size
    name = digest(
        PRETRAINING_METHOD, [case.key for case in cases], settings, schedule.learning_rate, schedule.weight_decay
    )
    path = prepared.folder / "pretrained" / f"{name}.safetensors"
    with compute.team.making(path, path.parent, listener) as is_needed, torch.random.fork_rng(devices=[]):
        if is_needed:
            _pretrain(config, schedule, prepared, cases, path, compute, listener)
    return compute.team.read(path)


def _pretrain(
    config: PG3DConfig,
    schedule: Schedule,
    prepared: Prepared,
    cases: Sequence[PreparedCase],
    path: Path,
    compute: Compute,
    listener: Listener,
) -> None:
    # A seed of its own, so that the run's seed gives the same result whether or not this was kept.
    reseed(0)
    network = MaskedAutoencoder(config, prepared.settings.shape)
    arrays, present = CohortArrays.of_crops(prepared, cases, compute), present_in(prepared, cases)

    def loss(indices: Tensor) -> Tensor:
        # Of the sequences that are present, the one with the shortest wait.
        waits = chance.each_case(lambda rows: torch.empty(rows, present.shape[1]).exponential_(), len(indices))
        chosen = sent(torch.stack([torch.arange(len(indices)), (present[indices] / waits).argmax(1)]), compute.device)
        volumes = signal(arrays.take(indices), prepared.settings)[chosen[0], chosen[1]]
        with compute.autocast():
            return network(volumes[:, None])

    lesson = Lesson(np.arange(len(cases)), np.zeros(len(cases), int), loss, not config.stem)
    stage, checkpoint = Stage(listener, "Pretraining", step_count(schedule, len(cases))), path.with_suffix(".resume")
    Trainer(network, lesson, schedule, compute, listener).fit((0,), checkpoint, stage, "masked slices")
    compute.team.write(path, network.encoder.state_dict())
    compute.team.remove(checkpoint)
