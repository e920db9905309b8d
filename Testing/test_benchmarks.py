"""The benchmark's own arithmetic. Nothing is timed here."""

import json
from dataclasses import asdict

import pytest
from typer.main import get_command

from benchmarks.catalogue import Job
from benchmarks.results import Race, Result, Target, duration, placed
from benchmarks.sections import PAGE, tables
from TumorTransformerLib.cli.main import app


def test_a_missed_aim_is_shown_as_missed_also_after_the_results_were_kept():
    result = Result(
        targets=[Target("memory", 4.2, most=4, unit=" GB"), Target("share", 3, most=5, unit="%")],
        races=[Race("slow", 2.0, "peer", 3.0, least=2), Race("fast", 0.5, "peer", 3.0, least=2)],
    )
    shown = tables({"cohort": json.loads(json.dumps({"seconds": 60, "seed": 1, **asdict(result)}))})
    assert shown["targets"].splitlines()[2:] == [
        "| memory | at most 4 GB | 4.20 GB | **no** |",
        "| share | at most 5% | 3.00% | yes |",
    ]
    assert shown["races"].splitlines()[2:] == [
        "| slow | 2.0 s | peer | 3.0 s | 1.50x | at least 2x | **no** |",
        "| fast | 500 ms | peer | 3.0 s | 6.00x | at least 2x | yes |",
    ]
    assert [*map(duration, (0.00042, 0.0042, 0.9996, 250, 36_000))] == ["0.42 ms", "4.2 ms", "1.0 s", "250 s", "10 h"]


def test_a_table_replaces_its_own_place_on_the_page_and_no_other():
    page = "<!-- a -->\nold\n<!-- end -->\ntext\n<!-- b -->\n<!-- end -->\n"
    assert placed(page, "a", r"new \1") == page.replace("old", r"new \1")
    with pytest.raises(ValueError, match="0 places"):
        placed(page, "c", "")
    for name in tables({}):
        assert "a new table" in placed(PAGE.read_text("utf-8"), name, "a new table")


def test_a_timed_command_has_the_options_of_its_call():
    job = Job("predict", "model", "study", "out", maps=True, dicom=False, cases=["a", "b"])
    name, *words = job.command
    given = get_command(app).commands[name].make_context(name, words).params
    assert (given["maps"], given["dicom"], list(given["cases"]), str(given["out"])) == (True, False, ["a", "b"], "out")
