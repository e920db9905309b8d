"""A stand-in for desktop Slicer: slicer-core's real MRML and slice rendering, with PySide6 held to PythonQt's rules."""

import importlib.util
import os

import pytest

from .api import LISTING


def open_desk(home, **options):
    """A context with the module open. Skips the test where the host cannot run, except in CI."""
    if not (LISTING.is_file() and importlib.util.find_spec("slicer_core")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"The test host needs slicer-core and {LISTING}")
    from .desk import Desk

    return Desk(home, **options)
