"""The cases of an exam of volumes: which series are its sequences, and which segments its lesions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...errors import InputError, listing
from ...files import digest
from ..cases import BOX_COLUMNS, POINT_COLUMNS, given, text_key
from ..folders import SNAPSHOT_ENDINGS
from . import lesions
from .context import Intake, Job, Result
from .conversion import convert_stack
from .decisions import CHOICES, LESION, SERIES, Rule, leave_out, merged_rules, read_rules, write_rules
from .exams import Exam, Match
from .headers import Header
from .proposals import kind_of, propose
from .stacks import Stack, description, split_series

_ANSWER = f"Answer in {CHOICES}, or in Slicer's Cases panel, and import again."


def settle_rules(intake: Intake, exams: Sequence[Exam]) -> dict[str, Rule]:
    path, borrowed = intake.request.study / SERIES, intake.request.series
    earlier = read_rules(path)
    if borrowed:
        if not (theirs := read_rules(borrowed / SERIES if borrowed.is_dir() else borrowed)):
            raise InputError(f"{borrowed} holds no series mapping.", f"Give another study, or its {SERIES}.")
        earlier = [replace(rule, confirmed=True) for rule in theirs] + [r for r in earlier if r.confirmed]
    rules = merged_rules(propose([exam.stacks for exam in exams]), earlier)
    rules = [replace(rule, confirmed=True) for rule in rules] if intake.request.confirm else rules
    write_rules(path, rules)
    if count := sum(bool(rule.sequence) and not rule.confirmed for rule in rules):
        problem = f"The sequence names of {count} kinds of series are proposed, but not confirmed."
        intake.note(
            SERIES, problem, "Correct them if need be, and confirm them in Slicer or with `reimport --confirm`."
        )
    return {text_key(rule.series): rule for rule in rules}


def volume_job(intake: Intake, rules: dict[str, Rule], name: str, matches: list[Match]) -> Job:
    exam = matches[0].exam
    if exam.skipped:
        intake.note(name, f"Skipped: {'; '.join(exam.skipped)}.", "Nothing needs doing, unless one is a scan.")
    chosen = _choose_stacks(intake, rules, name, exam)
    planned = []
    for match in matches:
        tag = [match.row.get(column) for column in ("case", "lesion", "segment", "mask", *POINT_COLUMNS, *BOX_COLUMNS)]
        case = (
            name
            if len(matches) == 1
            else intake.key.part(
                name, digest(tag), listing(match.row[c] for c in ("lesion", "segment") if match.row.get(c))
            )
        )
        try:
            drawn = _choose_lesions(intake, case, match, list(chosen.values()))
        except InputError as error:
            intake.problems.append(error.about(case))
            continue
        for lesion in drawn or [None]:  # type: ignore[list-item]
            own = case if len(drawn) < 2 else intake.key.part(name, lesion.key, lesion.title)
            planned.append((intake.row(own, name, match), match.line, lesion))

    def convert() -> Result:
        scans, rows, problems = {}, [], []
        for sequence, stack in chosen.items() if planned else ():
            try:
                path, notes = convert_stack(
                    intake.request, name, sequence, stack, partial(_frames, intake, exam, stack)
                )
            except InputError as error:
                raise InputError(error.problem, f"{error.remedy} {leave_out(sequence)}") from error
            scans[sequence] = str(path)
            problems += notes
        for row, line, lesion in planned:
            try:
                rows.append((row | scans | (lesion.cells(intake.request, name) if lesion else {}), line))
            except InputError as error:
                problems.append(error.about(row["case"]))
        return rows, problems

    return name, convert


def _frames(intake: Intake, exam: Exam, stack: Stack) -> list[Header]:
    (headers,) = intake.index.series(exam.id, stack.header["SeriesInstanceUID"])
    return next(frames for other, frames in split_series(headers).stacks if other.key == stack.key)


def _choose_stacks(intake: Intake, rules: dict[str, Rule], name: str, exam: Exam) -> dict[str, Stack]:
    candidates = defaultdict(list)
    for stack in exam.stacks:
        rule = rules[text_key(kind_of(stack))]
        if rule.sequence and not intake.questions.declined(name, rule.sequence):
            candidates[rule.sequence].append(stack)
    chosen, unsettled = {}, []
    for sequence, stacks in candidates.items():
        options = [f"{stack.name} ({description(stack.header)})" for stack in stacks]
        problem = f"{sequence} could be {' or '.join(options)}."
        try:
            at = intake.questions.ask(name, sequence, options, InputError(problem, "")) if len(stacks) > 1 else 0
            chosen[sequence] = stacks[at]
        except InputError as error:
            unsettled.append(error.problem)
    if unsettled:
        raise InputError(" ".join(unsettled), f"{_ANSWER} To settle it for all cases, clear one in {SERIES}.")
    if not chosen:
        raise InputError(
            f"None of its series has a sequence name: {listing(dict.fromkeys(map(kind_of, exam.stacks)), 6)}.",
            f"Name one in {SERIES}, and import again.",
        )
    return chosen


def _choose_lesions(intake: Intake, case: str, match: Match, used: list[Stack]) -> list[lesions.Drawn]:
    """With no diagnosis to assign, each segment is a lesion of its own."""
    exam, row = match.exam, match.row
    wanted = given(row.get("segment", "")) or intake.request.segment or ""
    outlines = exam.outlines + exam.outlines_apart
    files = [path for path in exam.masks if path.suffix.lower() not in SNAPSHOT_ENDINGS]
    if named := given(row.get("mask", "")).strip("-"):
        outlines = [h for h in outlines if Path(h["path"]) == intake.mask_path(named, exam)]
        files = [] if outlines else [intake.mask_path(named, exam)]
    elif any(given(row.get(column, "")) for column in (*POINT_COLUMNS, *BOX_COLUMNS)):
        return []
    if intake.questions.declined(case, LESION):
        return []
    drawn = [
        lesion for header in outlines for lesion in lesions.in_outline(header, wanted, exam.stacks, used, intake.memo)
    ]
    drawn += [lesion for path in files for lesion in lesions.in_file(path, wanted, intake.memo)]
    if not drawn and (exam.outlines or files):
        raise InputError(
            f"It has no segment{f' called {wanted}' * bool(wanted)} in the frame of reference of its sequences.",
            "Export the series that the lesion was drawn on, or correct the segment's name.",
        )
    if len(drawn) < 2 or not given(row.get("label", "")):
        return drawn
    unclear = InputError(
        f"Its diagnosis could belong to any of {len(drawn)} segments: {listing(lesion.name for lesion in drawn)}.",
        f"{_ANSWER} Or name one with --segment, or in a `segment` column.",
    )
    return [drawn[intake.questions.ask(case, LESION, [lesion.title for lesion in drawn], unclear)]]
