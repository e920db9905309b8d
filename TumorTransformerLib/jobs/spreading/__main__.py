"""A fold's process on this machine. It ends with the one that started it, even if that is killed."""

import os
import sys
from pathlib import Path
from threading import Thread

import psutil

from .task import Task


def follow(parent: psutil.Process) -> None:
    parent.wait()
    os._exit(1)


run, fold, device, threads, parent = sys.argv[1:]
Thread(target=follow, args=[psutil.Process(int(parent))], daemon=True).start()
Task(Path(run), int(fold)).work(device, int(threads))
