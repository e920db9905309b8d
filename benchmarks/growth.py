"""The work that involves all of a study's cases at once, at 500 and at 5,000 of them. It reads no scans."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import TumorTransformerLib as library
from Testing import planned
from TumorTransformerLib.evaluation.audit import audit_plan
from TumorTransformerLib.evaluation.report_tables import figures_of, tables_of
from TumorTransformerLib.evaluation.scores import Scores
from TumorTransformerLib.imaging.likeness import BITS
from TumorTransformerLib.learning.plan import Plan
from TumorTransformerLib.study.cases import Case
from TumorTransformerLib.study.edits import edit_cases, find_case
from TumorTransformerLib.study.folds import copies
from TumorTransformerLib.study.prepared import Prepared, PreparedCase
from TumorTransformerLib.study.stamps import case_stamp
from TumorTransformerLib.study.worklist import worklist

from .inputs import case_name, write_ratings
from .results import Result, duration, figure, table
from .timing import seconds

SIZES, SEQUENCES = (500, 5000), [f"S{number}" for number in range(8)]
_SECONDS_FOR_REPEATS = 1.0


def measure(work: Path, seed: int) -> Result:
    small, large = ({t: _least(job) for t, job in _jobs(work / str(n), n, seed).items()} for n in SIZES)
    rows = [[t, duration(small[t]), duration(large[t]), f"{figure(large[t] / small[t])}x"] for t in small]
    return Result(table(["Work", *(f"{count:,} cases" for count in SIZES), "Growth"], rows))


def _least(job: Callable[[], object]) -> float:
    times = [seconds(job)]
    while sum(times) < _SECONDS_FOR_REPEATS and len(times) < 5:
        times.append(seconds(job))
    return min(times)


def _jobs(folder: Path, count: int, seed: int) -> dict[str, Callable[[], object]]:
    random, study = np.random.default_rng(seed), _study(folder / "study", count)
    ratings, labels = write_ratings(folder / "ratings.csv", count, seed), iter(range(100))
    cases = [_prepared_case(number, random) for number in range(count)]
    # The search for copies has a row of its own.
    unhashed = [replace(case, findings=replace(case.findings, perceptual_hashes=[])) for case in cases]
    columns = {case.id: {"site": f"site {random.integers(4)}", "age": str(random.integers(20, 90))} for case in cases}
    plan = planned.plan_of(unhashed, 5, columns=columns)
    logits = random.normal(size=(count, 2)) + np.eye(2)[plan.labels]
    answered, manifest = planned.answered(plan, logits), replace(plan.prepared, folder=folder, cases=cases)
    return {
        "Save and open the study": lambda: (study.save(), library.Study.open(study.folder)),
        "Edit a label": lambda: edit_cases(study.folder, {case_name(7): {"label": f"class {next(labels)}"}}),
        "List the cases": lambda: worklist(study, {}),
        "Find each case and check its files": lambda: [case_stamp(study, find_case(study, c.id)) for c in study.cases],
        "Save and open the manifest of crops": lambda: (manifest.save(), Prepared.open(folder)),
        "Search for near copies": lambda: copies(cases),
        "Make folds and audit": lambda: audit_plan(planned.plan_of(unhashed, 5, columns=columns)),
        "Calibrate": lambda: planned.answered(plan, logits),
        "Intervals, tables and figures": lambda: _report(plan, Scores(plan, *answered)),
        "Agreement": lambda: library.agreement(ratings),
    }


def _report(plan: Plan, scores: Scores) -> object:
    return tables_of(scores, library.Audit([], [], [], []), []), figures_of(scores, [])


def _study(folder: Path, count: int) -> library.Study:
    """Every case names the same empty files."""
    folder.mkdir(parents=True)
    scans = {name: folder / f"{name}.nii.gz" for name in SEQUENCES}
    for path in scans.values():
        path.touch()
    cases = [Case(case_name(number), scans, "ab"[number % 2]) for number in range(count)]
    return library.Study(folder, SEQUENCES[0], dict.fromkeys(SEQUENCES, "tissue"), cases, [])


def _prepared_case(number: int, random: np.random.Generator) -> PreparedCase:
    """Most patients have one lesion, and some two."""
    case = planned.case(case_name(number), "ab"[number % 2], f"patient {number * 4 // 5}")
    hashes = [f"3{random.bytes(BITS // 8).hex()}" for _ in SEQUENCES]
    return replace(case, findings=replace(case.findings, perceptual_hashes=hashes))
