"""`import`: files and a table become a study."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..errors import InputError
from ..evaluation.overview import write_overview
from ..files import PathLike, read_versioned_json, write_bytes, write_json
from ..progress import Listener, silent
from ..study.intake import build_study, cases_of, of_classes, read_source
from ..study.merging import IMPORTED, with_edits
from ..study.sources import Request, remove_superseded
from ..study.store import COHORT, DESCRIPTION, FORMAT, LAST_IMPORT, PROBLEMS, Study, write_problems
from .guards import exclusive, nothing_usable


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
    series: PathLike | None = None,
    confirm: bool = False,
    listener: Listener = silent,
) -> Study:
    """Make or refresh the folder `study` from case folders, pictures, DICOM, a cohort table or a public set.

    `labels` is a table for a folder, and `label` its column of classes. `segment` is the part of the mask to use
    where a row names none. `scaling` overrides the proposed intensity rules. `classes` keeps only those classes.
    For DICOM, `series` is an earlier study whose sequence names are to be used, and `confirm` accepts the names.
    Bad cases are listed in the result's `problems`.
    """
    source, folder = Path(source).absolute(), Path(study).absolute()
    if not source.exists():
        raise InputError(f"{source} does not exist.", "Give a folder of cases, a DICOM tree or a cohort table.")
    if (folder / COHORT).exists() and not (folder / DESCRIPTION).is_file():
        raise InputError(f"{folder} holds a {COHORT} that is not a study's.", "Choose another folder for the study.")
    table, earlier = (Path(path).absolute() if path else None for path in (labels, series))
    with exclusive(folder):
        request = Request(source, folder, table, label, listener, segment, earlier, confirm)
        options = {"labels": table and str(table), "label": label, "segment": segment, "classes": list(classes)}
        remember = partial(write_json, folder / LAST_IMPORT, {"format": FORMAT, "source": str(source), **options})
        # A first import may end with nothing but questions, and is then repeated with their answers.
        if not (folder / DESCRIPTION).is_file():
            remember()
        result = _import(request, reference, dict(scaling or {}), classes)
        remember()
        return result


def import_again(study: PathLike, *, confirm: bool = False, listener: Listener = silent) -> Study:
    """Repeat the study's last import, to take in new files, new rows and answers."""
    if not (path := Path(study) / LAST_IMPORT).is_file():
        raise InputError(f"{study} holds no record of an import.", "Import it from its source.")
    return import_study(study=study, confirm=confirm, listener=listener, **read_versioned_json(path, FORMAT))


def overview(study: PathLike, *, listener: Listener = silent) -> Path:
    """Draw the study's overview page again, with any edits to its cohort table."""
    return write_overview(Study.open(study), listener)


def _import(request: Request, reference: str | None, scaling: dict[str, str], classes: Sequence[str]) -> Study:
    folder, listener = request.study, request.listener
    cohort = read_source(request)
    offered, problems = cases_of(cohort, request)
    cases, unwanted = of_classes(offered, classes, listener) if classes else (offered, [])

    # What the user chose at an earlier import stays, where it still applies.
    sequences, rules = {name for case in cases for name in case.scans}, {}
    with suppress(InputError):
        earlier = Study.open(folder)
        reference = reference or (earlier.reference if earlier.reference in sequences else None)
        rules = earlier.scaling if set(earlier.scaling) == sequences else {}
    reference = reference or (cohort.reference if cohort.reference in sequences else None)
    result = build_study(folder, cases, problems + unwanted, reference, cohort.scaling | rules | scaling, listener)
    result = replace(result, has_geometry=cohort.has_geometry)
    if not result.cases:
        if is_new := not (folder / DESCRIPTION).is_file():
            write_problems(folder, result.problems)
        raise nothing_usable(result.problems, folder / PROBLEMS if is_new else None)
    imported = result.table()
    result, edited = with_edits(result)
    if edited:
        listener(f"Your edits to {edited} cases were carried over.")
    if kept := result.save(imported):
        listener(f"{COHORT} had been edited since the last import. That version is kept as {kept.name}.")
    else:
        remove_superseded(folder, {path for case in (*offered, *result.cases) for path in case.files})
    write_bytes(folder / IMPORTED, imported)
    write_overview(result, listener)
    return result
