"""How long it takes until anything can begin."""

from pathlib import Path

from .results import Result, duration, table
from .timing import timed_python

ROUNDS = 3

_LIBRARY = "import TumorTransformerLib as library"
_STARTS = {
    "Python itself": ["-c", "pass"],
    "Importing the library": ["-c", _LIBRARY],
    "`--help`": ["-m", "TumorTransformerLib.cli", "--help"],
    "Loading `import_study`": ["-c", f"{_LIBRARY}; library.import_study"],
    "Loading `train`": ["-c", f"{_LIBRARY}; library.train"],
    "For comparison, `import timm`": ["-c", "import timm"],
    "The test host alone": ["-c", "import Testing.host.desk"],
    "The test host with the module open": [
        "-c",
        "import sys; from Testing.host.desk import Desk\nwith Desk(sys.argv[1]): pass",
    ],
}


def measure(work: Path) -> Result:
    rows = []
    for title, arguments in _STARTS.items():
        costs = sorted((timed_python(*arguments, work) for _ in range(ROUNDS)), key=lambda cost: cost.seconds)
        rows.append([title, duration(costs[ROUNDS // 2].seconds), f"{costs[ROUNDS // 2].gigabytes:.2f}"])
    return Result(table(["In a fresh process", "Time", "Peak GB"], rows))
