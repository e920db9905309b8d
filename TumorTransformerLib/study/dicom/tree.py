"""A DICOM tree, or Slicer's database, as rows of a cohort table under study numbers."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from ...errors import InputError, Problem, listing
from ...imaging.markups import is_markups
from ...progress import in_parallel
from ..columns import image_stem, is_mask_name
from ..folders import SNAPSHOT_ENDINGS, holds_volumes
from ..sources import SINGLE_SEQUENCE, Cohort, Request
from ..tables import TABLE_ENDINGS, write_table
from .context import Intake, Job, Result, identifies
from .exams import Exam, Match, match_table, read_exam
from .headers import Header, is_dicom
from .index import files_of, slicer_database
from .picture_cases import is_mask_of, picture_jobs
from .volume_cases import settle_rules, volume_job

UNREAD = "unread-files.csv"


def recognises(source: Path) -> bool:
    """Case folders that hold converted scans are taken as those, even if their DICOM files lie there too."""
    if slicer_database(source):
        return True
    if source.is_dir() and holds_volumes(source):
        return False
    return any(
        is_dicom(Path(path))
        for path in files_of(source)
        if path.lower().endswith(".dcm") or not (image_stem(path) or path.lower().endswith(TABLE_ENDINGS))
    )


def read(request: Request) -> Cohort:
    intake = Intake(request)
    intake.index.update(files_of(request.source), request.listener)
    exams, as_pictures = _exams(intake)
    by_exam = defaultdict(list)
    for match in _matches(intake, exams):
        by_exam[match.exam.id].append(match)
    rules = {} if as_pictures else settle_rules(intake, [group[0].exam for group in by_exam.values()])
    # Numbers and questions come first and in order, so that threads cannot change them.
    jobs: list[Job] = []
    for group in by_exam.values():
        name = group[0].exam.numbered(intake.key)
        try:
            jobs += picture_jobs(intake, name, group) if as_pictures else [volume_job(intake, rules, name, group)]
        except InputError as error:
            intake.problems.append(error.about(name))
    for record in (intake.memo, intake.key, intake.questions):
        record.save()
    sequences = dict.fromkeys(rule.sequence for rule in rules.values() if rule.sequence and rule.exams)
    cohort = Cohort([SINGLE_SEQUENCE] if as_pictures else list(sequences), problems=intake.problems)
    for rows, problems in in_parallel(_run, jobs, request.listener, "Converting"):
        cohort.problems += problems
        for row, line in rows:
            cohort.add(row, line)
    return cohort


def _matches(intake: Intake, exams: list[Exam]) -> list[Match]:
    if not intake.table:
        return [Match(exam, {}) for exam in exams]
    matches, rest, problems = match_table(intake.request, intake.table, exams, intake.key, intake.questions)
    intake.problems += problems
    if private := [column for column in (matches[0].row if matches else ()) if identifies(column)]:
        intake.request.listener(f"Left out of the study, as they may identify patients: {listing(private)}.")
    # Slicer's database holds everyone the user has ever looked at.
    if slicer_database(intake.request.source):
        return matches
    for exam in rest:
        intake.note(exam.numbered(intake.key), "It has no row in the label table.", "Add one to train on it.")
    return matches + [Match(exam, {}) for exam in rest]


def _exams(intake: Intake) -> tuple[list[Exam], bool]:
    """A study is of volumes or of ultrasound pictures, whichever more exams have."""
    exams = [read_exam(intake.index, name) for name in intake.index.exams()]
    exams.sort(key=lambda exam: (exam.header["patient"], exam.header.get("StudyDate", ""), exam.id))
    _sort_other_files(intake, {exam.id: exam for exam in exams})
    # Some programs put a segmentation into a study of its own.
    apart: dict[str, list[Header]] = defaultdict(list)
    for exam in exams:
        apart[exam.patient] += [] if exam.stacks else exam.outlines
        exam.outlines_apart = apart[exam.patient]
    volumes, pictures = [exam for exam in exams if exam.stacks], [exam for exam in exams if exam.pictures]
    if not volumes and not pictures:
        skipped = listing(dict.fromkeys(text for exam in exams for text in exam.skipped), 4)
        raise InputError(
            "The DICOM source holds no volume and no ultrasound picture." + f" Skipped: {skipped}." * bool(skipped),
            "Export the diagnostic series." + f" Damaged files are listed in {UNREAD}." * bool(intake.problems),
        )
    if volumes and pictures:
        left = "volumes" if len(pictures) > len(volumes) else "ultrasound pictures"
        intake.note(
            "source", f"Its {left} were left out.", "Import them from a folder of their own, into another study."
        )
    if empty := sum(bool(exam.skipped) and not exam.stacks and not exam.pictures for exam in exams):
        intake.note(
            "source",
            f"{empty} exams hold only localizers or other images that are no volume.",
            "Export them again.",
        )
    return (pictures, True) if len(pictures) > len(volumes) else (volumes, False)


def _sort_other_files(intake: Intake, exams: dict[str, Exam]) -> None:
    unread, unclear, exams_under = [], 0, cache(intake.index.exams_under)
    for path, fault in intake.index.others():
        if fault:
            unread.append({"file": str(path), "problem": fault})
        elif is_markups(path) or is_mask_name(image_stem(path.name) or ""):
            names = exams_under(path.parent) or exams_under(path.parent.parent)
            if path.suffix.lower() in SNAPSHOT_ENDINGS:
                for name in names:
                    exams[name].masks += [path] * is_mask_of(path, exams[name].pictures)
            elif len(near := [exams[name] for name in names if exams[name].stacks]) == 1:
                near[0].masks.append(path)
            else:
                unclear += len(near) > 1
    if unclear:
        problem = f"{unclear} mask files lie beside several exams, and are used only where the table names them."
        intake.note("source", problem, "Give their paths in a `mask` column.")
    (intake.request.study / UNREAD).unlink(missing_ok=True)
    if unread:
        write_table(intake.request.study / UNREAD, ("file", "problem"), unread)
        problem = f"{len(unread)} of its files could not be read, so slices or series may be missing."
        intake.problems.append(Problem("source", problem, f"They are listed in {UNREAD}.", "review"))


def _run(job: Job) -> Result:
    case, work = job
    try:
        return work()
    except InputError as error:
        return [], [error.about(case)]
