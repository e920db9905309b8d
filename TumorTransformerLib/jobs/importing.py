"""`import`: files and a table become a study."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..files import PathLike
from ..progress import Listener, silent
from ..study.intake import build_study, cases_of, of_classes, read_source
from ..study.sources import Request, remove_superseded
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
    classes: Sequence[str] = (),
    listener: Listener = silent,
) -> Study:
    """Make or refresh the folder `study` from a folder of cases or a cohort table.

    `labels` is a table for a folder of cases, and `label` its column of classes. `segment` is the
    part of the mask to use where a row names none. `scaling` overrides the proposed intensity rules.
    `classes` keeps only those classes. Bad cases are listed in the result's `problems`.
    """
    folder = Path(study).absolute()
    exists = (folder / DESCRIPTION).is_file()
    if (folder / COHORT).exists() and not exists:
        raise InputError(f"{folder} holds a {COHORT} that is not a study's.", "Choose another folder for the study.")
    request = Request(Path(source).absolute(), folder, Path(labels) if labels else None, label, listener)
    cohort = read_source(request)
    cases, problems = cases_of(cohort, request.source)
    if classes:
        cases, unwanted = of_classes(cases, classes, listener)
        problems += unwanted
    cases = [replace(case, segment=case.segment or segment or "") if case.mask else case for case in cases]

    # What the user chose at an earlier import stays, where it still applies.
    sequences, rules = {name for case in cases for name in case.scans}, {}
    with suppress(InputError):
        earlier = Study.open(folder)
        reference = reference or (earlier.reference if earlier.reference in sequences else None)
        rules = earlier.scaling if set(earlier.scaling) == sequences else {}
    reference = reference or (cohort.reference if cohort.reference in sequences else None)
    result = build_study(folder, cases, problems, reference, cohort.scaling | rules | dict(scaling or {}), listener)
    result = replace(result, has_geometry=cohort.has_geometry)
    if not result.cases:
        if not exists:
            write_problems(folder, result.problems)
        raise nothing_usable(result.problems, None if exists else folder / PROBLEMS)
    if kept := result.save():
        listener(f"{COHORT} had been edited since the last import. That version is kept as {kept.name}.")
    remove_superseded(folder, {path for case in cases for path in case.files})
    return result
