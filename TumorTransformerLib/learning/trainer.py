"""The one training loop.

It runs a fixed schedule and never looks at held-out cases. Each epoch reseeds from the run's seed,
so a resumed run repeats an uninterrupted one exactly.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..files import write_json
from ..models.network import Network
from ..models.pretrained import read_tensors
from ..progress import Listener, Stage
from .devices import Compute, is_out_of_memory
from .recipes import Schedule
from .weights import write_tensors

CHECKPOINT_SECONDS = 20.0
_CURVE_SECONDS = 1.0


@dataclass(frozen=True)
class Lesson:
    cases: np.ndarray
    labels: np.ndarray
    """Of those cases. Each label is drawn equally often."""
    loss: Callable[[Tensor], Tensor]
    """The mean loss over some of `cases`."""
    heavy: bool = False
    """A CPU is no faster with several cases at once through a whole ViT, and they cost gigabytes."""
    least_epochs: int = 0

    def fitted(self, schedule: Schedule) -> Schedule:
        return replace(schedule, epochs=max(schedule.epochs, self.least_epochs))


def steps_per_epoch(schedule: Schedule, cases: int) -> int:
    return math.ceil(cases / schedule.batch_size)


def epoch_count(schedule: Schedule, cases: int) -> int:
    return max(schedule.epochs, math.ceil(schedule.least_steps / steps_per_epoch(schedule, cases)))


def step_count(schedule: Schedule, cases: int) -> int:
    return epoch_count(schedule, cases) * steps_per_epoch(schedule, cases)


def rate_share(schedule: Schedule, progress: float) -> float:
    """A linear warm-up, then a cosine down to the final share."""
    if progress < schedule.warmup:
        return progress / schedule.warmup
    falling = (1 + math.cos(math.pi * (progress - schedule.warmup) / (1 - schedule.warmup))) / 2
    return schedule.final_rate_share + (1 - schedule.final_rate_share) * falling


def reseed(*parts: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(parts).generate_state(1)[0]))


class Trainer:
    def __init__(
        self,
        network: Network,
        lesson: Lesson,
        schedule: Schedule,
        compute: Compute,
        listener: Listener,
    ) -> None:
        self._network = network.to(compute.device).train()
        self._lesson, self._schedule, self._compute, self._listener = lesson, schedule, compute, listener
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._optimiser = _optimiser(network, schedule, compute)
        self._at_once = 1 if compute.device.type == "cpu" and lesson.heavy else schedule.batch_size
        self.losses: list[float] = []

    def fit(self, seeds: tuple[int, ...], checkpoint: Path, stage: Stage, name: str, curve: Path | None = None) -> None:
        """`curve` is a file for the losses so far."""
        schedule, cases = self._schedule, torch.from_numpy(self._lesson.cases)
        epochs, steps = epoch_count(schedule, len(cases)), steps_per_epoch(schedule, len(cases))
        labels = torch.from_numpy(self._lesson.labels)
        balanced = 1 / torch.bincount(labels)[labels]
        if checkpoint.is_file():
            self._restore(checkpoint)
            stage.skip(len(self.losses) * steps)
        saved_at = drawn_at = time.monotonic()
        for epoch in range(len(self.losses), epochs):
            reseed(*seeds, epoch + 1)
            drawn = cases[torch.multinomial(balanced, steps * schedule.batch_size, replacement=True)]
            total = torch.zeros((), device=self._compute.device)
            for step, batch in enumerate(drawn.split(schedule.batch_size), epoch * steps + 1):
                total += self.step(batch, rate_share(schedule, step / (epochs * steps)))
                stage.advance(
                    f"{name}, epoch {epoch + 1}/{epochs}" + "".join(f", loss {x:.3f}" for x in self.losses[-1:])
                )
            self.losses.append(total.item() / steps)
            if not math.isfinite(self.losses[-1]):
                raise InputError(
                    f"Training diverged in {name}, epoch {epoch + 1}.", "Lower learning_rate, in a new RUN."
                )
            if curve and (epoch + 1 == epochs or time.monotonic() - drawn_at >= _CURVE_SECONDS):
                write_json(curve, self.losses)
                drawn_at = time.monotonic()
            if time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                self._save(checkpoint)
                saved_at = time.monotonic()

    def step(self, batch: Tensor, share: float) -> Tensor:
        """One update, at this share of the learning rate."""
        while (loss := self._gradients(batch)) is None:
            self._at_once = math.ceil(self._at_once / 2)
            self._listener(f"Memory ran out, so each batch now goes through {self._at_once} cases at a time.")
        if self._schedule.gradient_limit:
            torch.nn.utils.clip_grad_norm_(self._parameters, self._schedule.gradient_limit)
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak_lr"] * share
        self._optimiser.step()
        return loss

    def _gradients(self, batch: Tensor) -> Tensor | None:
        """The batch's loss, with its gradients left on the parameters. None if memory ran out."""
        self._optimiser.zero_grad()
        total = torch.zeros((), device=self._compute.device)
        try:
            for part in batch.split(self._at_once):
                loss = self._lesson.loss(part) * len(part) / len(batch)
                loss.backward()
                total += loss.detach()
        except RuntimeError as error:
            if self._at_once == 1 or not is_out_of_memory(error):
                raise
            return None
        return total

    def _save(self, path: Path) -> None:
        tensors = {f"network/{name}": value for name, value in self._network.own_state().items()}
        for number, state in self._optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": value for name, value in state.items()}
        write_tensors(path, tensors | {"history/losses": torch.tensor(self.losses, dtype=torch.float64)})

    def _restore(self, path: Path) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in read_tensors(path).items():
            part, _, name = key.partition("/")
            parts[part][name] = value
        self._network.load_own_state(parts.pop("network"))
        self.losses = parts.pop("history")["losses"].tolist()
        state = {int(number): values for number, values in parts.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})


def _optimiser(network: Network, schedule: Schedule, compute: Compute) -> torch.optim.AdamW:
    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            share = schedule.encoder_rate_share if name.startswith("encoder.") else 1.0
            # Biases, norms, learned tokens and positions are not decayed.
            decayed = name.endswith("weight") and parameter.ndim > 1
            groups[share * schedule.learning_rate, schedule.weight_decay * decayed].append(parameter)
    return torch.optim.AdamW(
        [{"params": group, "peak_lr": rate, "weight_decay": decay} for (rate, decay), group in groups.items()],
        fused=compute.device.type != "mps",
    )
