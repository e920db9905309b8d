"""Install this checkout into `.venv`, then run the tests or a command. Needs only Python 3.11 or 3.12.

python run.py demo      any tumor-transformer command
python run.py test      ruff, mypy and pytest; further arguments go to pytest
"""

from __future__ import annotations

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def python(*arguments: str, cwd: Path | None = ROOT) -> None:
    if status := subprocess.run([PYTHON, *arguments], cwd=cwd, check=False).returncode:
        sys.exit(status)


def install(target: str) -> None:
    """Once, and again whenever pyproject.toml changes."""
    stamp, wanted = ENVIRONMENT / f"installed{target}.txt", (ROOT / "pyproject.toml").read_bytes()
    if stamp.is_file() and stamp.read_bytes() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}. The first time, this takes a few minutes.", flush=True)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    python("-m", "pip", "install", "--quiet", "--editable", target)
    stamp.write_bytes(wanted)


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["test"]:
        install(".[test]")
        python("-m", "ruff", "check", ".")
        python("-m", "ruff", "format", "--check", ".")
        python("-m", "mypy")
        # Two files at a time, on one thread each: small tests gain little from threads.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        python("-m", "pytest", "--numprocesses=2", "--dist=loadfile", *arguments[1:])
    else:
        install(".")
        python("-m", "TumorTransformerLib.cli", *arguments, cwd=None)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("TumorTransformer needs Python 3.11 or newer.")
    main(sys.argv[1:])
