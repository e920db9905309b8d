import sys
from pathlib import Path

from .task import Task

run, fold, device, threads = sys.argv[1:]
Task(Path(run), int(fold)).work(device, int(threads))
