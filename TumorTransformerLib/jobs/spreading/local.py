"""A process for each of this machine's devices."""

import os
import subprocess
import sys
from collections.abc import Sequence

from ...errors import listing
from .task import Task


class LocalDevices:
    seconds_between_looks = 0.2

    def __init__(self, devices: Sequence[str], threads: int, suits_full_recipe: bool) -> None:
        self._free, self._threads = list(devices), max(1, threads // len(devices))
        self.count, self._name, self.suits_full_recipe = len(devices), listing(devices), suits_full_recipe
        self._running: dict[Task, tuple[str, subprocess.Popen[bytes]]] = {}

    def __str__(self) -> str:
        return f"{self._name}, a fold on each"

    def advance(self, tasks: Sequence[Task]) -> str:
        for task, (device, process) in list(self._running.items()):
            if process.poll() is not None:
                if not task.is_finished:
                    raise task.failure(f"ended with status {process.returncode} on {device}", task.file("log"))
                del self._running[task]
                self._free.append(device)
        for task in tasks:
            if self._free and task not in self._running and not task.is_finished:
                device = self._free.pop(0)
                command = [sys.executable, "-m", __package__, task.run, task.fold, device, self._threads, os.getpid()]
                with task.file("log").open("ab") as log:
                    process = subprocess.Popen([*map(str, command)], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
                self._running[task] = device, process
        return f"{len(self._running)} running" * bool(self._running)

    def leave(self) -> str:
        for _, process in self._running.values():
            process.kill()
            process.wait()
        return ""
