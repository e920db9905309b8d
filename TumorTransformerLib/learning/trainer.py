"""The one training loop.

It runs a fixed schedule and never looks at held-out cases. Each epoch reseeds from the run's seed,
so a resumed run repeats an uninterrupted one exactly.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from ..errors import InputError
from ..files import write_json
from ..models.chance import portion
from ..models.network import Network
from ..progress import Listener, Stage
from .compiling import compile_parts, compiling_pays, restore_parts
from .devices import Compute, first_line, is_out_of_memory
from .recipes import Schedule
from .team import normalised_together

CHECKPOINT_SECONDS = 20.0
# A checkpoint that takes longer to write is written less often, in proportion.
_WRITING_SECONDS = 0.5
_CURVE_SECONDS = 1.0


@dataclass(frozen=True)
class Lesson:
    cases: np.ndarray
    labels: np.ndarray
    """Of those cases. Each label is drawn equally often."""
    loss: Callable[[Tensor], Tensor]
    """The mean loss over some of `cases`. Its random numbers come from `chance`."""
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
        self._team, self._in_step = compute.team, False
        if self._team.size > 1:
            self._join_team()
        cases_seen = step_count(schedule, len(lesson.cases)) * schedule.batch_size // self._team.size
        self.is_compiled = lesson.heavy and bool(network.hot_parts()) and compiling_pays(compute, cases_seen)
        if self.is_compiled:
            compile_parts(network)

    def fit(self, seeds: tuple[int, ...], checkpoint: Path, stage: Stage, name: str, curve: Path | None = None) -> None:
        """`curve` is a file for the losses so far."""
        schedule, cases = self._schedule, torch.from_numpy(self._lesson.cases)
        epochs, steps = epoch_count(schedule, len(cases)), steps_per_epoch(schedule, len(cases))
        labels = torch.from_numpy(self._lesson.labels)
        balanced = 1 / torch.bincount(labels)[labels]
        if self._team.finds(checkpoint):
            self._restore(checkpoint)
            stage.skip(len(self.losses) * steps)
        saved_at = drawn_at = time.monotonic()
        writing = _WRITING_SECONDS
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
            if curve and self._team.leads and (epoch + 1 == epochs or time.monotonic() - drawn_at >= _CURVE_SECONDS):
                write_json(curve, self.losses)
                drawn_at = time.monotonic()
            if (now := time.monotonic()) - saved_at >= CHECKPOINT_SECONDS * writing / _WRITING_SECONDS:
                self._save(checkpoint)
                saved_at = time.monotonic()
                writing = max(saved_at - now, _WRITING_SECONDS)

    def step(self, batch: Tensor, share: float) -> Tensor:
        """One update, at this share of the learning rate."""
        generator_state = torch.get_rng_state()
        while (loss := self._gradients(batch, generator_state)) is None:
            pass
        self._team.add_up([loss, *(parameter.grad for parameter in self._parameters if parameter.grad is not None)])
        if self._schedule.gradient_limit:
            torch.nn.utils.clip_grad_norm_(self._parameters, self._schedule.gradient_limit)
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak_lr"] * share
        self._optimiser.step()
        return loss

    def _gradients(self, batch: Tensor, generator_state: Tensor) -> Tensor | None:
        """This process's part of the batch's loss, with its gradients left on the parameters. None to try again."""
        self._optimiser.zero_grad()
        total, own = torch.zeros((), device=self._compute.device), self._team.rows(len(batch))
        try:
            for first in own[:: self._at_once]:
                rows = slice(first, min(first + self._at_once, own.stop))
                with portion(rows, len(batch), generator_state):
                    loss = self._lesson.loss(batch[rows]) * len(batch[rows]) / len(batch)
                loss.backward()
                total += loss.detach()
        except Exception as error:  # a missing or broken compiler may raise anything
            if not self._make_do(error, min(self._at_once, len(own))):
                raise
            return None
        return total

    def _make_do(self, error: Exception, at_once: int) -> bool:
        """Whether there is another way to go on."""
        if self._in_step or isinstance(error, InputError):
            return False
        if is_out_of_memory(error) and at_once > 1:
            self._at_once = math.ceil(at_once / 2)
            self._listener(f"Memory ran out, so each batch now goes through {self._at_once} cases at a time.")
        elif self.is_compiled:
            restore_parts(self._network)
            self.is_compiled = False
            self._listener(f"The network could not be compiled ({first_line(error)}), so it trains without that.")
        else:
            return False
        return True

    def _join_team(self) -> None:
        if self._team.size > self._schedule.batch_size:
            raise InputError(
                f"A batch of {self._schedule.batch_size} cases cannot be shared among {self._team.size} processes.",
                "Start fewer, or raise the setting batch_size.",
            )
        self._network.load_state_dict(self._team.adopt(self._network.state_dict()))
        for norm in self._network.modules():
            if isinstance(norm, _BatchNorm):
                # All processes must then pass through the network together, so none can split its portion.
                norm.forward, self._in_step = partial(normalised_together, norm), True  # type: ignore[method-assign]

    def _save(self, path: Path) -> None:
        tensors = {f"network/{name}": value for name, value in self._network.own_state().items()}
        for number, state in self._optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": value for name, value in state.items()}
        self._team.write(path, tensors | {"history/losses": torch.tensor(self.losses, dtype=torch.float64)})

    def _restore(self, path: Path) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in self._team.read(path).items():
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
