"""A stand-in for desktop Slicer: slicer-core's real MRML and slice rendering, with PySide6 held to PythonQt's rules."""

import importlib.util

from ..helpers import absent
from .api import LISTING


def open_desk(home, **options):
    """A context with the module open. Skips the test where the host cannot run."""
    if not (LISTING.is_file() and importlib.util.find_spec("slicer_core")):
        absent(f"slicer-core or {LISTING}, for the test host,")
    from .desk import Desk

    return Desk(home, **options)
