import pytest
from hypothesis import settings

import TumorTransformerLib as library

from .helpers import TINY, write_case, write_rows

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def small_source(tmp_path_factory):
    """Eight cases in two classes, told apart by the lesion's brightness."""
    folder = tmp_path_factory.mktemp("source")
    rows = [{"case": f"{number:03}", "label": ("dim", "bright")[number % 2]} for number in range(8)]
    for number, row in enumerate(rows):
        write_case(folder / row["case"], number, ("T1", "T2"), lesion=1.5 + number % 2)
    write_rows(folder / "labels.csv", rows)
    return folder


@pytest.fixture
def small_study(small_source, tmp_path):
    return library.import_study(small_source, tmp_path / "study").folder


@pytest.fixture(scope="session")
def small_run(small_source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    library.import_study(small_source, folder / "study")
    return library.train(folder / "study", folder / "run", recipe="quick", folds=2, device="cpu", settings=TINY)
