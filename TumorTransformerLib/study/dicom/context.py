"""What the steps of one DICOM import share."""

import re
from collections.abc import Callable
from pathlib import Path

from ...errors import Problem, listing
from ...files import digest
from ..cases import cell_path, given, id_key, text_key
from ..columns import file_stem
from ..memo import Memo
from ..sources import Request, Row
from ..tables import column_key
from .decisions import Key, Questions
from .exams import Exam, Match
from .index import Index

Result = tuple[list[tuple[Row, int]], list[Problem]]
Job = tuple[str, Callable[[], Result]]
"""A case, and the slow work that gives its rows with their lines in the table."""

_IDENTIFYING = re.compile(
    r"name|birth|^(dob|mrn|ssn|id|image|file|nom|prenom)$|date|datum|accession|address|phone|mail|initials|uid$"
    r"|^(patient|subject|pat|case|hospital|record)(id|no|nr|number)"
)


class Intake:
    def __init__(self, request: Request) -> None:
        self.request, self.index, self.table = request, Index(request.study), request.label_table()
        self.key, self.questions = Key(request.study), Questions(request.study)
        self.memo = Memo(request.study, "segments-1")
        self.problems: list[Problem] = []

    def note(self, case: str, problem: str, remedy: str) -> None:
        self.problems.append(Problem(case, problem, remedy, "note"))

    def row(self, case: str, exam_name: str, match: Match) -> Row:
        """The table's row under study numbers, without the columns that would identify its patient."""
        header, row = match.exam.header, match.row
        patient = self.key.record(case, listing(dict.fromkeys(row[c] for c in ("case", "patient") if row.get(c))))
        private = {id_key(header.get(keyword, "")) for keyword in ("PatientID", "AccessionNumber")} - {""}
        kept = {
            column: cell
            for column, cell in row.items()
            if column == "label" or not (identifies(column) or (len(cell) > 4 and id_key(cell) in private))
        }
        lesion = f"{patient}_{digest(row['lesion'])[:6]}" if given(row.get("lesion", "")) else ""
        return kept | {"case": case, "patient": patient, "exam": exam_name, "lesion": lesion, "mask": ""}

    def mask_path(self, cell: str, exam: Exam) -> Path:
        assert self.table is not None
        beside = [path for path in exam.masks if text_key(cell) in map(text_key, (path.name, file_stem(path.name)))]
        places = [cell_path(cell, folder) for folder in (self.table.absolute().parent, self.request.source)]
        return next((path for path in (*beside, *places) if path.is_file()), places[0])


def identifies(column: str) -> bool:
    return _IDENTIFYING.search(column_key(column)) is not None
