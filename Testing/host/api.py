"""What desktop Slicer 5.12 offers to Python, as listed from its source in ../shared/slicer/api.json."""

import json
from functools import cache
from pathlib import Path

LISTING = Path(__file__).parents[3] / "shared" / "slicer" / "api.json"


@cache
def listing():
    return json.loads(LISTING.read_bytes())


@cache
def slicer_members(name):
    """A ctk or Slicer class's members with those of its bases: `r` or `rw` for a property, else `call` or `signal`."""
    entry = listing()["classes"].get(name)
    if entry is None:
        return {}
    members = {key: kind for base in entry["bases"] for key, kind in slicer_members(base).items()}
    for group, kind in (("slots", "call"), ("invokables", "call"), ("decorators", "call"), ("signals", "signal")):
        members |= {signature.partition("(")[0]: kind for signature in entry[group]}
    return members | entry["properties"]


def python_names(module):
    entry = listing()["python"][module]
    return {*entry["functions"], *entry["classes"]}
