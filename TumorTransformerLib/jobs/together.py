"""`train` under torchrun: every process takes a portion of each batch, in pretraining and in each fold."""

import atexit
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from ..errors import InputError
from ..evaluation.audit import audit_plan
from ..evaluation.report import Run
from ..files import PathLike
from ..learning.cross_validation import train_folds
from ..learning.devices import Compute, choose_compute, with_cpu_fallback
from ..learning.names import ModelName, Precision, RecipeName
from ..learning.plan import check_options
from ..learning.team import ALONE, Team
from ..progress import Listener, silent
from .claiming import choose_recipe, claim, identity_of
from .guards import exclusive
from .training import finish, plan_run

# The others wait while the leader prepares a study.
_PATIENCE = timedelta(days=1)


def train_together(
    study: PathLike,
    run: PathLike,
    *,
    model: ModelName = "radioformer",
    recipe: RecipeName = "auto",
    folds: int = 5,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    settings: Mapping[str, object] | None = None,
    listener: Listener = silent,
) -> Run | None:
    """As `train`, called by each process that torchrun starts. The first writes `run`, and the others return None."""
    check_options(folds, seed)
    folder = Path(run)
    with ExitStack() as lock, torch.random.fork_rng(devices=[]):
        with _joined(device, precision, listener) as compute:
            team = compute.team
            listener = listener if team.leads else silent
            if team.leads:
                chosen = choose_recipe(model, recipe, settings, compute.suits_full_recipe, folder)
                listener(f"Recipe {chosen.name}, in {team.size} processes. The first is on {compute}.")
                audit = audit_plan(plan := plan_run(study, chosen, folds, seed, listener))
                for line in audit.lines:
                    listener(line)
                lock.enter_context(exclusive(folder))
                claim(folder, plan)
            name = team.leaders(chosen.name.encode() if team.leads else b"").decode()
            if not team.leads:
                plan = plan_run(study, choose_recipe(model, name, settings, False, None), folds, seed, silent)
            if team.leaders(identity := repr(identity_of(plan)).encode()) != identity:
                raise InputError(
                    f"Process {team.rank} has other crops, labels or options than the first.",
                    "Give every machine the same folder and the same command.",
                )
            # No process may go on with the CPU alone.
            with_cpu_fallback(lambda own: train_folds(plan, folder, own, listener), compute, "named", listener)
        return finish(plan, folder, audit, replace(compute, team=ALONE), device, listener) if team.leads else None


@contextmanager
def _joined(device: str, precision: Precision, listener: Listener) -> Iterator[Compute]:
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        raise InputError("This process was not started by torchrun.", "Start it so, or use `train`.")
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(
            f"Under torchrun, the device cannot be {device}.", "Give auto, cpu or cuda: each process takes its own GPU."
        )
    on_gpu = device == "cuda" or (device == "auto" and torch.cuda.is_available())
    compute = choose_compute(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu", precision, listener)
    if on_gpu:
        torch.cuda.set_device(compute.device)
    # Once, for all of a script's trainings: a second group would find the first one's addresses, and hang.
    if not distributed.is_initialized():
        distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=_PATIENCE)
        atexit.register(lambda: distributed.destroy_process_group() if distributed.is_initialized() else None)
    try:
        yield replace(compute, team=Team(distributed.get_rank(), distributed.get_world_size()))
    except RuntimeError as error:
        # Gloo has no exception of its own.
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error):
            raise
        raise InputError(
            "Another process of this training has stopped, or cannot be reached.",
            "Its own output says why. Repeat the command to resume.",
        ) from error
