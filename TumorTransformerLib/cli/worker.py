"""Runs jobs for the Slicer panels, one after another, and stays alive between them.

A request names a function under `jobs`, as in `training.train`, and gives its keywords. It is answered by
any number of `step` and `say` messages, then one `result` or `error`.
"""

import inspect
import os
import queue
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import InputError
from ..progress import Step
from .messages import decode, encode, end_process_tree

_SECONDS_BETWEEN_STEPS = 0.1

Send = Callable[[dict[str, Any]], None]


def main(folder: Path) -> None:
    """`folder` is where voxels are handed over."""
    if sys.platform != "win32":
        os.setpgid(0, 0)
    # The pipes move aside: whatever a library prints must not be taken for a message, and on Windows a
    # pending read of standard input blocks the loading of DLLs.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(message: dict[str, Any]) -> None:
        answers.write(encode(message, folder))
        answers.flush()

    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, lines, folder), daemon=True).start()
    send({"pid": os.getpid()})
    while True:
        _answer(decode(lines.get(), folder), send)


def _listen(requests: BinaryIO, lines: queue.SimpleQueue[bytes], folder: Path) -> None:
    for line in requests:
        lines.put(line)
    # Slicer is gone, perhaps by a crash, and nothing may run on unseen.
    shutil.rmtree(folder, ignore_errors=True)
    end_process_tree(os.getpid())


def _answer(request: dict[str, Any], send: Send) -> None:
    sent_at = 0.0

    def listener(event: Step | str) -> None:
        nonlocal sent_at
        if isinstance(event, str):
            send({"say": event})
        elif event.done in (0, event.total) or time.monotonic() - sent_at > _SECONDS_BETWEEN_STEPS:
            send({"step": event})
            sent_at = time.monotonic()

    module, _, name = request["job"].rpartition(".")
    try:
        job = getattr(import_module(f"..jobs.{module}", __package__), name)
    except Exception as error:  # a broken package may raise anything as it loads
        traceback.print_exc()
        send({"error": f"A Python package is missing or broken ({error}). Repair it under Setup.", "setup": True})
        return
    try:
        takes_listener = "listener" in inspect.signature(job).parameters
        result = job(**request["arguments"], **({"listener": listener} if takes_listener else {}))
        send({"result": result if request["answer"] else None})
    except InputError as error:
        send({"error": str(error)})
    except OSError as error:
        send({"error": f"{error}. Check the path, its permissions and the free space, then try again."})
    except Exception as error:
        traceback.print_exc()
        send({"error": f"The job failed ({type(error).__name__}: {error}). Slicer's error log has the details."})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
