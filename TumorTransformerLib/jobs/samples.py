"""A synthetic study to try the panels on."""

from pathlib import Path

from ..files import PathLike
from ..progress import Listener, silent
from ..study.store import DESCRIPTION
from .importing import import_study
from .phantoms import claim_as_synthetic, write_phantoms


def sample_study(out: PathLike, cases: int = 60, listener: Listener = silent) -> Path:
    """Returns the study's folder. One made earlier is kept, with its edits."""
    folder = Path(out)
    claim_as_synthetic(folder)
    if not (folder / "study" / DESCRIPTION).is_file():
        write_phantoms(folder / "scans", cases, 0, listener)
        import_study(folder / "scans", folder / "study", listener=listener)
    return folder / "study"
