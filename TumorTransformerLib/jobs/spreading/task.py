"""One fold, as work for another process. The two talk through the run's folder alone.

Importing this needs no torch, so that a job can take a pre-emption's signal from its first moment.
"""

import json
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...files import read_versioned_json, write_json
from ...learning.runs import MODEL, WORKERS, fold_path
from ...progress import Listener, Step

ORDER, ORDER_FORMAT = "order.json", 1
_SECONDS_BETWEEN_REPORTS = 2.0


@dataclass
class Status:
    share: float = 0.0
    """Of the fold's training."""
    said: list[str] = field(default_factory=list)
    error: list[str] = field(default_factory=list)
    """The problem and the remedy."""


@dataclass(frozen=True)
class Task:
    run: Path
    fold: int

    def __str__(self) -> str:
        return f"Fold {self.fold + 1} of {self.run}"

    @property
    def is_finished(self) -> bool:
        return fold_path(self.run / MODEL, self.fold).is_file()

    def file(self, ending: str) -> Path:
        return self.run / WORKERS / f"fold-{self.fold + 1}.{ending}"

    @property
    def status(self) -> Status:
        try:
            return Status(**json.loads(self.file("json").read_bytes()))
        except OSError:  # not yet written, or just being replaced
            return Status()

    def failure(self, how: str, log: Path) -> InputError:
        problem, remedy = self.status.error or (f"It {how}.", f"See {log}, then repeat the command to resume.")
        return InputError(f"{self} stopped. {problem}", remedy)

    def work(self, device: str, threads: int) -> None:
        status, reported_at = Status(self.status.share), 0.0

        def report(event: Step | str) -> None:
            nonlocal reported_at
            if isinstance(event, str):
                status.said.append(event)
            elif event.stage == "Training" and event.done:
                status.share = event.done / event.total
            if isinstance(event, str) or time.monotonic() - reported_at > _SECONDS_BETWEEN_REPORTS:
                write_json(self.file("json"), asdict(status))
                reported_at = time.monotonic()

        try:
            self._train(read_versioned_json(self.run / WORKERS / ORDER, ORDER_FORMAT), device, threads, report)
        except InputError as error:
            status.error = [error.problem, error.remedy]
            write_json(self.file("json"), asdict(status))
            raise

    def _train(self, order: dict[str, Any], device: str, threads: int, listener: Listener) -> None:
        import torch

        from ...learning.cross_validation import train_folds
        from ...learning.devices import choose_compute, with_cpu_fallback
        from ...learning.plan import make_plan
        from ...learning.recipes import Recipe
        from ...study.prepared import Prepared

        torch.set_num_threads(threads)
        compute = choose_compute(device, order["precision"], listener)
        if compute.device.type == "cuda":
            torch.cuda.set_device(compute.device.index or 0)
        prepared = replace(Prepared.open(self.run / WORKERS), folder=Path(order["crops"]))
        plan = make_plan(prepared, Recipe.from_json(order["recipe"]), order["folds"], order["seed"])
        if plan.fingerprint != order["data"]:
            raise InputError("It was dealt other folds than its run.", "Install the same packages on all machines.")
        with_cpu_fallback(lambda own: train_folds(plan, self.run, own, listener, self.fold), compute, device, listener)
