"""Synthetic DICOM files, and the way to the real test data."""

import os

import pytest

from .helpers import ROOT


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{path} is absent")
    return path
