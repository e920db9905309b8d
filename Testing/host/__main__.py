"""`python -m Testing.host [MODULE_FILE]`: the module's self-test, in a window that has only what Slicer bundles."""

import importlib.metadata
import sys
import tempfile
from pathlib import Path

from .desk import MODULE, Desk

_HOST = {"slicer-core", "pyside6-essentials", "shiboken6", "tumor-transformer"}

if __name__ == "__main__":
    module = Path(sys.argv[1]) if sys.argv[1:] else MODULE
    sys.path.insert(0, str(module.parent))
    from TumorTransformerPanels.bundled import BUNDLED

    for name, owners in importlib.metadata.packages_distributions().items():
        if not {owner.lower().replace("_", "-") for owner in owners} & {*BUNDLED, *_HOST} and not name.startswith("_"):
            sys.modules[name] = None
    with tempfile.TemporaryDirectory() as home, Desk(home, module) as desk:
        desk.module.TumorTransformerTest().runTest()
    print("The self-test passed.")
