"""The exams in an index, and the rows of the label table that belong to each."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ...errors import InputError, Problem
from ...files import digest
from ..cases import given, id_key
from ..columns import file_stem, read_cohort_table
from ..sources import Request, Row
from ..tables import names_date
from . import outlines
from .decisions import CHOICES, EXAM, Key, Questions
from .headers import Header
from .index import Index
from .proposals import mark_phases
from .stacks import Stack, split_series

OWN_MAKER = "tumor-transformer"

_NOT_IMAGES = ("SR", "PR", "KO", "DOC", "REG", "RTPLAN", "RTDOSE", "RWV")


@dataclass
class Exam:
    id: str
    """As the index knows it."""
    header: Header
    stacks: list[Stack] = field(default_factory=list)
    pictures: list[Header] = field(default_factory=list)
    outlines: list[Header] = field(default_factory=list)
    outlines_apart: list[Header] = field(default_factory=list)
    """The patient's outlines that are in a DICOM study without scans."""
    masks: list[Path] = field(default_factory=list)
    """Files other than DICOM that lie in its folders."""
    skipped: list[str] = field(default_factory=list)

    @property
    def patient(self) -> str:
        return digest(self.header["patient"])

    @property
    def title(self) -> str:
        """For choices.csv alone: it identifies the patient."""
        date = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", self.header.get("StudyDate", "undated"))
        return f"{date} (accession {self.header.get('AccessionNumber') or 'unknown'})"

    def numbered(self, key: Key) -> str:
        facts = {"patient_id": "PatientID", "accession": "AccessionNumber", "date": "StudyDate"}
        return key.exam(self.patient, digest(self.id), {ours: self.header.get(tag, "") for ours, tag in facts.items()})


@dataclass(frozen=True)
class Match:
    exam: Exam
    row: Row
    line: int = 0


def read_exam(index: Index, name: str) -> Exam:
    exam = None
    for headers in index.series(name):
        first = headers[0]
        exam = exam or Exam(name, {keyword: value for keyword, value in first.items() if keyword != "frames"})
        if (modality := first.get("Modality")) == "US":
            exam.pictures += [header for header in headers if "Rows" in header]
        elif modality in outlines.MODALITIES:
            exam.outlines += {header.get("SOPInstanceUID"): header for header in headers}.values()
        elif modality not in _NOT_IMAGES and first.get("Manufacturer") != OWN_MAKER:
            series = split_series(headers)
            exam.stacks += [stack for stack, _ in series.stacks]
            exam.skipped += series.skipped
    assert exam is not None
    mark_phases(exam.stacks)
    exam.stacks.sort(key=lambda stack: (stack.seconds or 0, stack.name))
    return exam


def match_table(
    request: Request, table_path: Path, exams: Sequence[Exam], key: Key, questions: Questions
) -> tuple[list[Match], list[Exam], list[Problem]]:
    """Also returns the exams of patients who have no row. Messages name rows by line, since their IDs are private."""
    namings = _namings(request.source, exams)
    table = read_cohort_table(table_path, request.label, {name for naming in namings for name in naming})
    written = {id_key(file_stem(row["folder"])) for row in table.rows}
    naming = max(namings, key=lambda naming: len(written & set(map(id_key, naming))))
    if not written & set(map(id_key, naming)):
        raise InputError(
            f"No row of {table_path} matches a DICOM exam.",
            "Give it a `patient` column of patient IDs, or a `case` column of accession numbers or folder names.",
        )
    similar, rows_of = defaultdict(list), defaultdict(dict)  # type: ignore[var-annotated]
    for name in naming:
        similar[id_key(name)].append(name)
    problems, matches, mentioned = [], [], set()
    for line, row in zip(table.lines, table.rows, strict=True):
        cell = file_stem(row.pop("folder"))
        names = [cell] if cell in naming else similar.get(id_key(cell), [])
        if len(names) == 1:
            rows_of[names[0]].setdefault(tuple(row.items()), (line, row, cell))
            continue
        found = f"could be any of {len(names)} IDs that differ in their zeros" if names else "has no usable DICOM exam"
        problems.append(InputError(f"The row {found}.", "Write its ID as the DICOM files do.").about(f"line {line}"))
    for name, rows in rows_of.items():
        mentioned |= {exam.patient if naming is namings[0] else exam.id for exam in naming[name]}
        for line, row, cell in rows.values():
            owner = partial(key.patient, naming[name][0].patient, naming[name][0].header.get("PatientID", ""))
            try:
                exam = _choose_exam(naming[name], row, owner, questions if len(rows) == 1 else None)
            except InputError as error:
                problems.append(InputError(f"Line {line} of the table: {error.problem}", error.remedy).about(owner()))
                continue
            stated = id_key(given(row.get("patient", "")))
            if stated and stated != id_key(exam.header.get("PatientID", "")):
                exam = replace(exam, header=exam.header | {"patient": f"table {stated}"})
            matches.append(Match(exam, row, line))
            if cell != name:
                inexact = f"It was matched to line {line}, whose ID differs in its zeros or letter case."
                problems.append(Problem(exam.numbered(key), inexact, "Check that this is right.", "note"))
    return matches, [exam for exam in exams if not {exam.patient, exam.id} & mentioned], problems


def _namings(source: Path, exams: Sequence[Exam]) -> list[dict[str, list[Exam]]]:
    """The ways in which a table may name exams. It is read in the one way that fits most of its rows."""
    by_patient, by_accession, by_folder, by_file = (defaultdict(list) for _ in range(4))  # type: ignore[var-annotated]
    for exam in exams:
        by_patient[exam.header.get("PatientID", "")].append(exam)
        by_accession[exam.header.get("AccessionNumber", "")].append(exam)
        path = Path(exam.header["path"])
        if path.parent.is_relative_to(source) and path.parent != source:
            by_folder[path.relative_to(source).parts[0]].append(exam)
        for picture in exam.pictures:
            by_file[file_stem(Path(picture["path"]).name)].append(replace(exam, pictures=[picture]))
    return [
        {name: found for name, found in way.items() if name} for way in (by_patient, by_accession, by_folder, by_file)
    ]


def _choose_exam(exams: list[Exam], row: Row, owner: Callable[[], str], questions: Questions | None) -> Exam:
    if wanted := given(row.get("exam", "")):
        exams = [exam for exam in exams if _is_meant(exam.header, wanted)]
    if not exams:
        raise InputError("No exam of this patient has its date or accession number.", "Correct the `exam` column.")
    if len(exams) == 1:
        return exams[0]
    problem = f"It could be any of {len(exams)} exams."
    remedy = "Give the date or accession number in an `exam` column"
    if questions is None:
        raise InputError(problem, f"{remedy}.")
    unclear = InputError(problem, f"{remedy}, or answer in {CHOICES}, and import again.")
    return exams[questions.ask(owner(), EXAM, [exam.title for exam in exams], unclear)]


def _is_meant(header: Header, wanted: str) -> bool:
    return id_key(wanted) == id_key(header.get("AccessionNumber", "")) or names_date(
        wanted, header.get("StudyDate", "")
    )
