"""Hand out the folds, and follow them until all are trained."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Protocol

import torch

from ...errors import InputError
from ...files import write_json
from ...learning.cross_validation import unfinished
from ...learning.devices import Compute, choose_compute
from ...learning.methods import open_course
from ...learning.names import Precision
from ...learning.plan import Plan
from ...learning.runs import MODEL, WORKERS
from ...models.weight_files import locate_weights
from ...progress import Listener, Step, silent
from .local import LocalDevices
from .task import ORDER, ORDER_FORMAT, Task

_MOST_DEVICES = 256


class Venue(Protocol):
    seconds_between_looks: float
    suits_full_recipe: bool

    def advance(self, tasks: Sequence[Task]) -> str:
        """Start what there is room for, and say what is going on. Nothing, once all have ended."""

    def leave(self) -> str:
        """Stop following the tasks, and say what becomes of them."""


def choose_venue(
    device: str, precision: Precision, slurm: Mapping[str, object] | None, listener: Listener
) -> tuple[Compute, Venue | None]:
    """Where this process computes, and where the folds go if they do not train here."""
    if device == "slurm" or (slurm and device == "auto"):
        try:
            from .slurm import Slurm
        except ModuleNotFoundError as error:
            raise InputError("Slurm needs the package submitit.", "Run `pip install submitit`.") from error
        # A login node's GPU is not ours to take.
        return choose_compute("cpu", precision, listener), Slurm(slurm or {})
    if slurm:
        raise InputError(f"Slurm's options do not go with the device {device}.", "Leave out one of the two.")
    devices = [name.strip() for name in device.split(",")]
    if device == "all":
        devices = [f"cuda:{number}" for number in range(torch.cuda.device_count())] or ["cuda"]
    if len(devices) > _MOST_DEVICES:
        raise InputError(f"{len(devices)} devices are too many.", f"Name at most {_MOST_DEVICES}.")
    compute = choose_compute(devices[0], precision, listener)
    if len(devices) == 1:
        return compute, None
    return compute, LocalDevices(devices, torch.get_num_threads(), compute.suits_full_recipe)


def tasks_of(plan: Plan, run: Path, folds: int, compute: Compute, precision: Precision) -> list[Task]:
    """The run's unfinished folds, with all that they need left in its folder."""
    if not (pending := unfinished(plan, run)):
        return []
    # A cluster's nodes seldom reach the internet, so the weights are fetched here.
    if encoder := plan.recipe.network.encoder:
        locate_weights(encoder)
    open_course(plan, run / MODEL, compute, silent)
    # A manifest of their own, since the study may be edited while they wait.
    replace(plan.prepared, folder=run / WORKERS).save()
    work = {"crops": str(plan.prepared.folder.resolve()), "recipe": asdict(plan.recipe), "precision": precision}
    split = {"folds": folds, "seed": plan.seed, "data": plan.fingerprint}
    write_json(run / WORKERS / ORDER, {"format": ORDER_FORMAT, **work, **split})
    tasks = [Task(run.resolve(), fold) for fold in pending]
    for task in tasks:
        # An earlier attempt's error is not this one's.
        task.file("json").unlink(missing_ok=True)
    return tasks


def spread(tasks: Sequence[Task], venue: Venue, listener: Listener) -> None:
    said, first = set[str](), (0.0, 0.0)
    try:
        while tasks:
            doing, statuses = venue.advance(tasks), [task.status for task in tasks]
            for line in (line for status in statuses for line in status.said if line not in said):
                said.add(line)
                listener(line)
            done = sum(1.0 if task.is_finished else own.share for task, own in zip(tasks, statuses, strict=True))
            # Neither time in the queue nor resumed work says anything of the speed.
            if not first[0]:
                first = done, time.monotonic()
            speed = (done - first[0]) / (time.monotonic() - first[1] + 1e-9)
            left = (len(tasks) - done) / speed if speed > 0 else None
            listener(Step("Training", round(100 * done / len(tasks)), 100, left, doing))
            if not doing:
                return
            time.sleep(venue.seconds_between_looks)
    finally:
        if outcome := venue.leave():
            listener(outcome)
