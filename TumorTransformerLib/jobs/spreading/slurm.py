"""A Slurm job for each fold, through submitit. The jobs outlive this process, and a repeated command finds them."""

import os
import re
import subprocess
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError, JobPaths

from ...errors import InputError
from ...files import digest
from .task import Task

DEFAULTS = {"time": "240", "cpus-per-task": "4", "mem": "16G", "gpus-per-node": "1"}
_RIVALS = (("mem", "mem-per-cpu", "mem-per-gpu"), ("gpus-per-node", "gpus", "gpus-per-task", "gres"))
_OURS = ("job-name", "output", "error", "signal", "array", "nodes", "ntasks", "ntasks-per-node", "cpus-per-gpu")
_INTERRUPTED = ("PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "TIMEOUT")
_FAILED = ("FAILED", "CANCELLED", "OUT_OF_MEMORY", "DEADLINE")
_GONE = "COMPLETED"
_MOST_RESTARTS = 50
# A network disk may show a new file late, and a busy controller may not answer.
_SECONDS_OF_GRACE = 180.0


@dataclass(frozen=True)
class _Job(submitit.helpers.Checkpointable):
    """Is queued again when it is pre-empted or runs out of time, and then resumes from the trainer's checkpoint."""

    task: Task
    device: str
    threads: int

    def __call__(self) -> None:
        self.task.work(self.device, self.threads)


class Slurm:
    seconds_between_looks = 10.0

    def __init__(self, options: Mapping[str, object]) -> None:
        if submitit.SlurmExecutor.affinity() < 0:
            raise InputError("Slurm's commands are not on this machine.", "Run this on the cluster's login node.")
        self._options = sbatch_options(options)
        self.suits_full_recipe = any(name in self._options for name in _RIVALS[1])
        self._jobs: dict[Task, str] = {}
        self._starts: Counter[Task] = Counter()
        self._seen_at: dict[Task, float] = {}
        self._answered_at = time.monotonic()

    def __str__(self) -> str:
        return f"Slurm ({', '.join(f'{name}={value}' for name, value in self._options.items())})"

    def advance(self, tasks: Sequence[Task]) -> str:
        if (queue := self._queue()) is None:
            return "Slurm does not answer"
        states = {job: state for job, _, state in queue}
        alive = {name: job for job, name, state in queue if state not in (*_INTERRUPTED, *_FAILED, _GONE)}
        busy = Counter[str]()
        for task in tasks:
            state = states.get(self._jobs.get(task, ""), _GONE)
            if job := alive.get(_name(task)):
                self._jobs[task], self._seen_at[task], state = job, time.monotonic(), states[job]
            elif task.is_finished:
                self._jobs.pop(task, None)
                continue
            elif task not in self._jobs or (state in _INTERRUPTED and self._starts[task] < _MOST_RESTARTS):
                self._jobs[task], self._seen_at[task], state = self._submit(task), time.monotonic(), "PENDING"
            elif state != _GONE or time.monotonic() - self._seen_at[task] > _SECONDS_OF_GRACE:
                job = self._jobs.pop(task)
                raise task.failure(f"ended as {state}, in job {job}", JobPaths(_folder(task), job, 0).stdout)
            busy[state.lower()] += 1
        return ", ".join(f"{count} {state}" for state, count in sorted(busy.items()))

    def leave(self) -> str:
        jobs = " ".join(self._jobs.values())
        return f"Slurm's jobs go on. Repeat the command to collect them, or stop them with: scancel {jobs}" * bool(jobs)

    def _queue(self) -> list[list[str]] | None:
        """Each job's ID, name and state. From squeue, since many small clusters keep no accounts for sacct."""
        command = ["squeue", "--me", "--all", "--noheader", "--states=all", "--format=%i %j %T"]
        answer = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if not answer.returncode:
            self._answered_at = time.monotonic()
            return [cells for line in answer.stdout.splitlines() if len(cells := line.split()) == 3]
        if self._jobs and time.monotonic() - self._answered_at < _SECONDS_OF_GRACE:
            return None
        raise InputError(f"Slurm does not answer: {answer.stderr.strip()}.", "Repeat the command once it does.")

    def _submit(self, task: Task) -> str:
        if re.search(r"[%\\\n\r]", str(task.run)):
            raise InputError(f"Slurm cannot write its logs into {task.run}.", "Choose a path without % or \\.")
        threads = int(self._options["cpus-per-task"])
        # submitit hands each job over as a pickle, which only its owner must be able to change.
        _folder(task).mkdir(mode=0o700, exist_ok=True)
        executor = submitit.SlurmExecutor(_folder(task), max_num_timeout=_MOST_RESTARTS)
        executor.update_parameters(
            job_name=_name(task),
            time=int(self._options["time"]),
            wckey=None,
            stderr_to_stdout=True,
            # Some releases of Slurm do not pass this on from sbatch to srun.
            srun_args=[f"--cpus-per-task={threads}"],
            additional_parameters={"requeue": True}
            | {name.replace("-", "_"): value or True for name, value in self._options.items()},
        )
        self._starts[task] += 1
        kept = {name: value for name, value in os.environ.items() if name.startswith("SLURM_CONF")}
        try:
            # Inside another job, that one's resources must not pass on to this.
            with submitit.helpers.clean_env():
                os.environ.update(kept)
                return str(executor.submit(_Job(task, "cuda" if self.suits_full_recipe else "cpu", threads)).job_id)
        except FailedJobError as error:
            raise InputError(
                f"Slurm refused the job. {' '.join(str(error).split())}",
                "Change sbatch's options with --slurm NAME=VALUE, as in partition=gpu, or gpus=0 for no GPU.",
            ) from error


def sbatch_options(given: Mapping[str, object]) -> dict[str, str]:
    """The user's options, and our defaults for what they leave open."""
    options = {name.strip("-").replace("_", "-").lower(): str(value) for name, value in given.items()}
    for name, value in options.items():
        if not re.fullmatch(r"[a-z][a-z-]+", name) or not value.isprintable():
            raise InputError(f"{name!r}={value!r} is no option of sbatch.", "Write its long name, as in partition=gpu.")
        if name in _OURS:
            raise InputError(f"sbatch's {name} cannot be set.", "Leave it out: each fold is one task on one node.")
        if name in ("time", "cpus-per-task") and not re.fullmatch(r"[1-9][0-9]*", value):
            raise InputError(f"sbatch's {name} cannot be {value}.", "Give a whole number; for time, of minutes.")
    if int(options.get("time", DEFAULTS["time"])) < 3:
        raise InputError("A job that short would be queued again before it had begun.", "Give time=3 or more.")
    overruled = {name for rivals in _RIVALS if options.keys() & rivals for name in rivals}
    options = {name: value for name, value in DEFAULTS.items() if name not in overruled} | options
    return {name: value for name, value in options.items() if value != "0" or name not in _RIVALS[1]}


def _name(task: Task) -> str:
    return f"tumor-transformer-{digest(str(task.run))[:8]}-{task.fold + 1}"


def _folder(task: Task) -> Path:
    return task.file("slurm")
