"""`import`: files and a table become a study."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..files import PathLike
from ..progress import Listener, silent
from ..study.intake import build_study, read_source
from ..study.store import COHORT, DESCRIPTION, PROBLEMS, Study, write_problems
from .guards import nothing_usable


def import_study(
    source: PathLike,
    study: PathLike,
    *,
    labels: PathLike | None = None,
    label: str | None = None,
    reference: str | None = None,
    segment: str | None = None,
    scaling: Mapping[str, str] | None = None,
    listener: Listener = silent,
) -> Study:
    """Make or refresh the folder `study` from a folder of cases or a cohort table.

    `labels` is a table for a folder of cases, and `label` its column of classes. `segment` is the
    part of the mask to use where a row names none. `scaling` overrides the proposed intensity rules.
    Bad cases are listed in the result's `problems`.
    """
    folder = Path(study).absolute()
    exists = (folder / DESCRIPTION).is_file()
    if (folder / COHORT).exists() and not exists:
        raise InputError(f"{folder} holds a {COHORT} that is not a study's.", "Choose another folder for the study.")
    cases, problems = read_source(Path(source).absolute(), Path(labels) if labels else None, label)
    cases = [replace(case, segment=case.segment or segment or "") if case.mask else case for case in cases]

    # What the user chose at an earlier import stays, where it still applies.
    sequences, rules = {name for case in cases for name in case.scans}, {}
    with suppress(InputError):
        earlier = Study.open(folder)
        reference = reference or (earlier.reference if earlier.reference in sequences else None)
        rules = earlier.scaling if set(earlier.scaling) == sequences else {}
    result = build_study(folder, cases, problems, reference, rules | dict(scaling or {}), listener)
    if not result.cases:
        if not exists:
            write_problems(folder, result.problems)
        raise nothing_usable(result.problems, None if exists else folder / PROBLEMS)
    if kept := result.save():
        listener(f"{COHORT} had been edited since the last import. That version is kept as {kept.name}.")
    return result
