"""A DICOM tree, or Slicer's database, as rows of a cohort table under study numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from ...errors import InputError, Problem, listing
from ...files import digest, file_digest
from ...imaging.markups import is_markups
from ...progress import in_parallel
from ..cases import BOX_COLUMNS, POINT_COLUMNS, cell_path, given, id_key, text_key
from ..columns import file_stem, image_stem, is_mask_name, mask_owners
from ..folders import SNAPSHOT_ENDINGS, holds_volumes
from ..memo import Memo
from ..sources import SINGLE_SEQUENCE, Cohort, Request, Row
from ..tables import TABLE_ENDINGS, column_key, write_table
from . import lesions
from .conversion import convert_stack, convert_views, frames_of_picture
from .decisions import CHOICES, LESION, SERIES, Key, Questions, Rule, leave_out, merged_rules, read_rules, write_rules
from .exams import Exam, Match, match_table, read_exam
from .headers import Header, is_dicom
from .index import Index, files_of, slicer_database
from .proposals import kind_of, propose
from .stacks import Stack, description, split_series

UNREAD = "unread-files.csv"

_IDENTIFYING = re.compile(
    r"name|birth|^(dob|mrn|ssn|id|image|file|nom|prenom)$|date|datum|accession|address|phone|mail|initials|uid$"
    r"|^(patient|subject|pat|case|hospital|record)(id|no|nr|number)"
)
_ANSWER = f"Answer in {CHOICES}, or in Slicer's Cases panel, and import again."

_Result = tuple[list[tuple[Row, int]], list[Problem]]
_Job = tuple[str, Callable[[], _Result]]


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
    index = Index(request.study)
    index.update(files_of(request.source), request.listener)
    return _Intake(request, index).cohort()


class _Intake:
    def __init__(self, request: Request, index: Index) -> None:
        self._request, self._index = request, index
        self._key, self._questions = Key(request.study), Questions(request.study)
        self._memo = Memo(request.study, "segments-1")
        self._table = request.label_table()
        self._problems: list[Problem] = []
        self._rules: dict[str, Rule] = {}
        self._apart: dict[str, list[Header]] = {}

    def cohort(self) -> Cohort:
        exams, as_pictures = self._exams()
        matches: list[Match] = []
        rest = exams
        if self._table:
            matches, rest, problems = match_table(self._request, self._table, exams, self._key, self._questions)
            self._problems += problems
            if private := [column for column in (matches[0].row if matches else ()) if _identifies(column)]:
                self._request.listener(f"Left out of the study, as they may identify patients: {listing(private)}.")
            # Slicer's database holds everyone the user has ever looked at.
            rest = [] if slicer_database(self._request.source) else rest
            for exam in rest:
                self._note(exam.numbered(self._key), "It has no row in the label table.", "Add one to train on it.")
        by_exam = defaultdict(list)
        for match in matches + [Match(exam, {}) for exam in rest]:
            by_exam[match.exam.id].append(match)
        sequences = [SINGLE_SEQUENCE] if as_pictures else self._settle_rules([m[0].exam for m in by_exam.values()])
        # Numbers and questions come first and in order, so that threads cannot change them.
        jobs: list[_Job] = []
        for group in by_exam.values():
            name = group[0].exam.numbered(self._key)
            try:
                jobs += self._picture_jobs(name, group) if as_pictures else [self._volume_job(name, group)]
            except InputError as error:
                self._problems.append(error.about(name))
        self._memo.save()
        self._key.save()
        self._questions.save()
        cohort = Cohort(sequences, problems=self._problems)
        for rows, problems in in_parallel(_run, jobs, self._request.listener, "Converting"):
            cohort.problems += problems
            for row, line in rows:
                cohort.add(row, line)
        return cohort

    def _note(self, case: str, problem: str, remedy: str) -> None:
        self._problems.append(Problem(case, problem, remedy, "note"))

    def _exams(self) -> tuple[list[Exam], bool]:
        """A study is of volumes or of ultrasound pictures, whichever more exams have."""
        exams = [read_exam(self._index, name) for name in self._index.exams()]
        exams.sort(key=lambda exam: (exam.header["patient"], exam.header.get("StudyDate", ""), exam.id))
        self._sort_other_files({exam.id: exam for exam in exams})
        # Some programs put a segmentation into a study of its own.
        apart: dict[str, list[Header]] = defaultdict(list)
        for exam in exams:
            apart[exam.patient] += [] if exam.stacks else exam.outlines
        self._apart = dict(apart)
        volumes, pictures = [exam for exam in exams if exam.stacks], [exam for exam in exams if exam.pictures]
        if not volumes and not pictures:
            skipped = listing(dict.fromkeys(text for exam in exams for text in exam.skipped), 4)
            raise InputError(
                "The DICOM source holds no volume and no ultrasound picture." + f" Skipped: {skipped}." * bool(skipped),
                "Export the diagnostic series." + f" Damaged files are listed in {UNREAD}." * bool(self._problems),
            )
        if volumes and pictures:
            left = "volumes" if len(pictures) > len(volumes) else "ultrasound pictures"
            self._note(
                "source", f"Its {left} were left out.", "Import them from a folder of their own, into another study."
            )
        if empty := sum(bool(exam.skipped) and not exam.stacks and not exam.pictures for exam in exams):
            self._note(
                "source",
                f"{empty} exams hold only localizers or other images that are no volume.",
                "Export them again.",
            )
        return (pictures, True) if len(pictures) > len(volumes) else (volumes, False)

    def _sort_other_files(self, exams: dict[str, Exam]) -> None:
        unread, unclear, exams_under = [], 0, cache(self._index.exams_under)
        for path, fault in self._index.others():
            if fault:
                unread.append({"file": str(path), "problem": fault})
            elif is_markups(path) or is_mask_name(image_stem(path.name) or ""):
                names = exams_under(path.parent) or exams_under(path.parent.parent)
                if path.suffix.lower() in SNAPSHOT_ENDINGS:
                    for name in names:
                        exams[name].masks += [path] * _is_mask_of(path, exams[name].pictures)
                elif len(near := [exams[name] for name in names if exams[name].stacks]) == 1:
                    near[0].masks.append(path)
                else:
                    unclear += len(near) > 1
        if unclear:
            problem = f"{unclear} mask files lie beside several exams, and are used only where the table names them."
            self._note("source", problem, "Give their paths in a `mask` column.")
        (self._request.study / UNREAD).unlink(missing_ok=True)
        if unread:
            write_table(self._request.study / UNREAD, ("file", "problem"), unread)
            problem = f"{len(unread)} of its files could not be read, so slices or series may be missing."
            self._problems.append(Problem("source", problem, f"They are listed in {UNREAD}.", "review"))

    def _settle_rules(self, exams: Sequence[Exam]) -> list[str]:
        path, borrowed = self._request.study / SERIES, self._request.series
        earlier = read_rules(path)
        if borrowed:
            if not (theirs := read_rules(borrowed / SERIES if borrowed.is_dir() else borrowed)):
                raise InputError(f"{borrowed} holds no series mapping.", f"Give another study, or its {SERIES}.")
            earlier = [replace(rule, confirmed=True) for rule in theirs] + [r for r in earlier if r.confirmed]
        rules = merged_rules(propose([exam.stacks for exam in exams]), earlier)
        rules = [replace(rule, confirmed=True) for rule in rules] if self._request.confirm else rules
        write_rules(path, rules)
        self._rules = {text_key(rule.series): rule for rule in rules}
        if count := sum(bool(rule.sequence) and not rule.confirmed for rule in rules):
            problem = (
                f"Which sequence each series is has been proposed, but not confirmed, for {count} kinds of series."
            )
            self._note(
                SERIES, problem, "Correct them if need be, and confirm them in Slicer or with `reimport --confirm`."
            )
        return list(dict.fromkeys(rule.sequence for rule in rules if rule.sequence and rule.exams))

    def _volume_job(self, name: str, matches: list[Match]) -> _Job:
        exam = matches[0].exam
        if exam.skipped:
            self._note(name, f"Skipped: {'; '.join(exam.skipped)}.", "Nothing needs doing, unless one is a scan.")
        chosen = self._choose_stacks(name, exam)
        planned = []
        for match in matches:
            tag = [
                match.row.get(column) for column in ("case", "lesion", "segment", "mask", *POINT_COLUMNS, *BOX_COLUMNS)
            ]
            case = name if len(matches) == 1 else self._key.part(name, digest(tag), _described(match.row))
            try:
                drawn = self._choose_lesions(case, match, list(chosen.values()))
            except InputError as error:
                self._problems.append(error.about(case))
                continue
            for lesion in drawn or [None]:  # type: ignore[list-item]
                own = case if len(drawn) < 2 else self._key.part(name, lesion.key, lesion.title)
                planned.append((self._row(own, name, match), match.line, lesion))

        def convert() -> _Result:
            scans, rows, problems = {}, [], []
            for sequence, stack in chosen.items() if planned else ():
                try:
                    path, notes = convert_stack(
                        self._request, name, sequence, stack, partial(self._frames, exam, stack)
                    )
                except InputError as error:
                    raise InputError(error.problem, f"{error.remedy} {leave_out(sequence)}") from error
                scans[sequence] = str(path)
                problems += notes
            for row, line, lesion in planned:
                try:
                    rows.append((row | scans | (lesion.cells(self._request, name) if lesion else {}), line))
                except InputError as error:
                    problems.append(error.about(row["case"]))
            return rows, problems

        return name, convert

    def _frames(self, exam: Exam, stack: Stack) -> list[Header]:
        (headers,) = self._index.series(exam.id, stack.header["SeriesInstanceUID"])
        return next(frames for other, frames in split_series(headers).stacks if other.key == stack.key)

    def _choose_stacks(self, name: str, exam: Exam) -> dict[str, Stack]:
        candidates = defaultdict(list)
        for stack in exam.stacks:
            rule = self._rules[text_key(kind_of(stack))]
            if rule.sequence and not self._questions.declined(name, rule.sequence):
                candidates[rule.sequence].append(stack)
        chosen, unsettled = {}, []
        for sequence, stacks in candidates.items():
            options = [f"{stack.name} ({description(stack.header)})" for stack in stacks]
            problem = f"{sequence} could be {' or '.join(options)}."
            try:
                at = self._questions.ask(name, sequence, options, InputError(problem, "")) if len(stacks) > 1 else 0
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

    def _choose_lesions(self, case: str, match: Match, used: list[Stack]) -> list[lesions.Drawn]:
        """With no diagnosis to assign, each segment is a lesion of its own."""
        exam, row = match.exam, match.row
        wanted = given(row.get("segment", "")) or self._request.segment or ""
        outlines = exam.outlines + self._apart[exam.patient]
        files = [path for path in exam.masks if path.suffix.lower() not in SNAPSHOT_ENDINGS]
        if named := given(row.get("mask", "")).strip("-"):
            outlines = [h for h in outlines if Path(h["path"]) == self._mask_path(named, exam)]
            files = [] if outlines else [self._mask_path(named, exam)]
        elif any(given(row.get(column, "")) for column in (*POINT_COLUMNS, *BOX_COLUMNS)):
            return []
        if self._questions.declined(case, LESION):
            return []
        drawn = [
            lesion
            for header in outlines
            for lesion in lesions.in_outline(header, wanted, exam.stacks, used, self._memo)
        ]
        drawn += [lesion for path in files for lesion in lesions.in_file(path, wanted, self._memo)]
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
        return [drawn[self._questions.ask(case, LESION, [lesion.title for lesion in drawn], unclear)]]

    def _mask_path(self, cell: str, exam: Exam) -> Path:
        assert self._table is not None
        beside = [path for path in exam.masks if text_key(cell) in map(text_key, (path.name, file_stem(path.name)))]
        places = [cell_path(cell, folder) for folder in (self._table.absolute().parent, self._request.source)]
        return next((path for path in (*beside, *places) if path.is_file()), places[0])

    def _picture_jobs(self, name: str, matches: list[Match]) -> list[_Job]:
        shown = [(match, _pictures_of(match)) for match in matches]
        uses = Counter((header["path"], match.row.get("frame")) for match, headers in shown for header in headers)
        jobs: list[_Job] = []
        lesion_numbers: dict[object, int] = {}
        for match, headers in shown:
            is_marked = any(given(match.row.get(column, "")) for column in ("mask", *POINT_COLUMNS, *BOX_COLUMNS))
            shares = any(uses[header["path"], match.row.get("frame")] > 1 for header in headers)
            if not headers or (len(headers) > 1 if is_marked else shares):
                raise InputError(
                    f"It is not clear which of its {len(match.exam.pictures)} pictures line {match.line} describes.",
                    "Give the file's name or its instance number in an `image` column, with a row per picture.",
                )
            for header in headers:
                frames = frames_of_picture(header, match.row)
                tag = (header.get("SOPInstanceUID"), Path(header["path"]).name, match.line if shares else 0)
                title = f"{Path(header['path']).name}, frame"
                cases = {frame: self._key.part(name, digest(tag, frame), f"{title} {frame + 1}") for frame in frames}
                # A row's pictures show its one lesion. Without a row, only a cine's frames are known to.
                lesion = given(match.row.get("lesion", "")) or (match.line or header["path"],)
                row = self._row(name, name, match)
                row["lesion"] = f"{name}_L{lesion_numbers.setdefault(lesion, len(lesion_numbers) + 1)}"
                if cell := given(match.row.get("mask", "")):
                    row["mask"] = str(self._mask_path(cell, match.exam))
                elif len(beside := [path for path in match.exam.masks if _is_mask_of(path, [header])]) == 1:
                    row["mask"] = str(beside[0])
                jobs.append((cases[frames[0]], partial(self._convert_views, header, cases, row, match.line)))
        return jobs

    def _convert_views(self, header: Header, cases: dict[int, str], row: Row, line: int) -> _Result:
        views, problems = convert_views(self._request, header, cases)
        stated = {"pixel_mm": row["pixel_mm"]} if given(row.get("pixel_mm", "")) else {}
        return [(row | view | stated, line) for view in views], problems

    def _row(self, case: str, exam_name: str, match: Match) -> Row:
        """The table's row under study numbers, without the columns that would identify its patient."""
        header, row = match.exam.header, match.row
        stated = id_key(given(row.get("patient", "")))
        is_other = stated and stated != id_key(header.get("PatientID", ""))
        patient = self._key.patient(digest("table", stated) if is_other else match.exam.patient, row.get("patient", ""))
        private = {id_key(header.get(keyword, "")) for keyword in ("PatientID", "AccessionNumber")} - {""}
        kept = {
            column: cell
            for column, cell in row.items()
            if column == "label" or not (_identifies(column) or (len(cell) > 4 and id_key(cell) in private))
        }
        lesion = f"{patient}_{digest(row['lesion'])[:6]}" if given(row.get("lesion", "")) else ""
        return kept | {"case": case, "patient": patient, "exam": exam_name, "lesion": lesion, "mask": ""}


def _run(job: _Job) -> _Result:
    case, work = job
    try:
        return work()
    except InputError as error:
        return [], [error.about(case)]


def _identifies(column: str) -> bool:
    return _IDENTIFYING.search(column_key(column)) is not None


def _is_mask_of(mask: Path, pictures: Sequence[Header]) -> bool:
    """As `IM7_mask.png` is of `IM7.dcm` in the same folder."""
    owners = {mask.with_name(name) for name in mask_owners(mask.stem) if name}
    return any((path := Path(picture["path"])).with_name(file_stem(path.name)) in owners for picture in pictures)


def _described(row: Row) -> str:
    return listing(row[column] for column in ("case", "lesion", "segment") if row.get(column))


def _pictures_of(match: Match) -> list[Header]:
    """Those that the row names, or all of the exam's; and of a file that was exported twice, one copy."""
    headers = sorted(match.exam.pictures, key=lambda header: (int(header.get("InstanceNumber") or 0), header["path"]))
    if wanted := next((cell for column, cell in match.row.items() if column_key(column) == SINGLE_SEQUENCE), ""):
        named = [h for h in headers if text_key(file_stem(Path(h["path"]).name)) == text_key(file_stem(wanted))]
        headers = named or [header for header in headers if id_key(header.get("InstanceNumber", "")) == id_key(wanted)]
    uids = Counter(header.get("SOPInstanceUID") for header in headers)
    return list(
        {file_digest(Path(h["path"])) if uids[h.get("SOPInstanceUID")] > 1 else h["path"]: h for h in headers}.values()
    )
