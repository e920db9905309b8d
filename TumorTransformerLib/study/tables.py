"""Tables as people save them, read as text; and tables written so that text stays text."""

import csv
import datetime
import io
import math
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from charset_normalizer import from_bytes

from ..errors import InputError
from ..files import write_bytes

MOST_BYTES = 100_000_000
MOST_EXPANDED_BYTES = 500_000_000
MOST_CELLS = 10_000_000
WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
TABLE_ENDINGS = (".csv", ".tsv", ".txt", *WORKBOOK_ENDINGS)

_HEADER_WITHIN_ROWS = 50
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d+)"[^>/]*>')
_FORMULA = re.compile(r"'*[=+\-@]")

Rows = list[list[str]]


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    rows: list[dict[str, str]]
    lines: list[int]  # where each row stands in the file


def column_key(name: str) -> str:
    """`Patient ID`, `patient_id` and `PatientID` are one column."""
    return re.sub(r"[\s_.\-]+", "", name.casefold())


def read_table(path: Path, is_header: Callable[[list[str]], bool] = lambda row: "case" in row) -> Table:
    """The header is the first row that `is_header` accepts, or else the first of the widest.

    The default suits our own tables.
    """
    is_workbook = path.suffix.lower() in WORKBOOK_ENDINGS
    readings = _sheets(path) if is_workbook else _splittings(path)
    ranks = [
        (width > 1 and is_header(row), min(width, 2) if is_header(row) else width, -number, -index)
        for index, rows in enumerate(readings)
        for number, row in enumerate(rows[:_HEADER_WITHIN_ROWS])
        if (width := sum(map(bool, row)))
    ]
    if not ranks:
        raise InputError(f"The table {path} is empty.", "Give it a header and a row per case.")
    *_, number, index = max(ranks)
    rows = readings[-index]
    # Text is read with a blank line added, which only an open quote can swallow.
    if rows[-1] and not is_workbook:
        raise InputError(f"A quote on line {len(rows)} of {path} is never closed.", "Close it, or remove it.")
    return _table(path, rows, -number)


def read_pairs(path: Path) -> list[tuple[str, str]]:
    """The lines of a list without a header, each an ID and a value."""
    pairs = []
    for line, text in enumerate(_text(path).splitlines(), 1):
        if len(cells := re.findall(r"[^\s,;\"]+", text)) == 2:
            pairs.append((cells[0], cells[1]))
        elif cells:
            raise InputError(f"Line {line} of {path} is not an ID and a label.", "Use the file as it was published.")
    return pairs


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    write_bytes(path, table_bytes(columns, rows))


def table_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_escaped, columns))
    writer.writerows([_escaped(row.get(column, "")) for column in columns] for row in rows)
    # Excel needs the byte order mark to read accents; plain readers are better off without it.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def parse_number(text: str) -> float | None:
    """A decimal comma is a point: coordinates are too small for separators of thousands."""
    text = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", unicodedata.normalize("NFKC", text)).replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else None


def names_date(text: str, date: str) -> bool:
    """Whether `text` is this YYYYMMDD date in any order it could be read in: 01/02/2024 is never settled by a guess."""
    if not re.fullmatch(r"\d{8}", date):
        return False
    year, month, day = int(date[:4]), int(date[4:6]), int(date[6:])
    words = re.findall(rf"\d+|{'|'.join(_MONTHS)}", text.casefold())[:3]
    parts = [int(word) if word.isdecimal() else _MONTHS.index(word) + 1 for word in words]
    orders = [[year, month, day], *([a, b, y] for a, b in ((day, month), (month, day)) for y in (year, year % 100))]
    return text == date or parts in orders


def _table(path: Path, rows: Rows, header_index: int) -> Table:
    header = rows[header_index]
    columns = [name for name in header if name]
    _check_cells(len(columns) * sum(map(any, rows)), path)
    counts = Counter(name.casefold() for name in columns)
    if repeated := next((name for name in columns if counts[name.casefold()] > 1), None):
        raise InputError(f"{path} has two columns called {repeated}.", "Rename or remove one.")
    records, lines = [], []
    for line, row in enumerate(rows[header_index + 1 :], header_index + 2):
        if any(row[len(header) :]):
            raise InputError(
                f"Line {line} of {path} has more cells than the header.",
                "Put quotes around any text that holds the separator.",
            )
        record = dict.fromkeys(columns, "") | {name: cell for name, cell in zip(header, row, strict=False) if name}
        if any(record.values()) and row != header:
            records.append(record)
            lines.append(line)
    return Table(path, columns, records, lines)


def _content(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"The table {path} does not exist.", "Correct the path.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than {MOST_BYTES // 10**6} MB.", "Keep only the cohort's rows.")
    return path.read_bytes()


def _text(path: Path) -> str:
    readings = from_bytes(_content(path), cp_isolation=_ENCODINGS, threshold=math.inf)
    if not readings:
        raise InputError(f"{path} is not a text table.", "Save it as CSV UTF-8, or as an Excel workbook.")
    # Not the library's favourite, which can take short Chinese text in UTF-8 for Windows-1252.
    return str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))


def _splittings(path: Path) -> list[Rows]:
    text = f"{_text(path)}\n\n"
    _check_cells(max(map(text.count, ",;\t|")) + max(map(text.count, "\r\n")), path)
    try:
        return [
            [
                [_cell(cell) for cell in row]
                for row in csv.reader(io.StringIO(text, newline=""), delimiter=mark, skipinitialspace=True)
            ]
            for mark in ",;\t|"
            if mark == "," or mark in text
        ]
    except csv.Error as error:
        raise InputError(f"{path} cannot be read ({error}).", "Look for a quote that is never closed.") from error


def _sheets(path: Path) -> list[Rows]:
    from python_calamine import CalamineError, CalamineWorkbook  # Slicer's panels read CSV without it

    content = io.BytesIO(_content(path))
    try:
        _check_expansion(content, path)
        workbook = CalamineWorkbook.from_filelike(content)
        sheets = [
            workbook.get_sheet_by_index(index, load_merged_cells=path.suffix.lower() != ".ods")
            for index in range(len(workbook.sheet_names))
        ]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}).", "Save it again.") from error
    readings = []
    for sheet in sheets:
        rows = [[_cell(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
        # A patient's ID is often one cell, merged down the rows of all their lesions.
        for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:
                row[column : column + 1] = rows[top][column : column + 1]
        readings.append(rows)
    return readings


def _check_expansion(content: io.BytesIO, path: Path) -> None:
    """A small workbook can stand for a vast one: by compression, or by one cell in a sheet's far corner."""
    if zipfile.is_zipfile(content):
        with zipfile.ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_EXPANDED_BYTES:
                raise InputError(
                    f"{path} expands to more than {MOST_EXPANDED_BYTES // 10**6} MB.", "Keep only the cohort's rows."
                )
            for name in archive.namelist():
                if name.startswith("xl/worksheets/"):
                    _check_cells(_cells_spanned(archive.read(name)), path)
    content.seek(0)


def _check_cells(count: int, path: Path) -> None:
    if count > MOST_CELLS:
        raise InputError(
            f"{path} spans more than {MOST_CELLS:,} cells.",
            "Keep only the cohort's rows, and delete whatever lies far below or beside them.",
        )


def _cells_spanned(sheet: bytes) -> int:
    rows = columns = 0
    for found in _FILLED_CELL.finditer(sheet):
        rows = max(rows, int(found[2]))
        columns = max(columns, reduce(lambda number, letter: number * 26 + letter - ord("@"), found[1], 0))
    return rows * columns


def _cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = (value.isoformat() if isinstance(value, datetime.date) else str(value)).strip(" \t\r\n\xa0\u200b\ufeff")
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _escaped(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula. `_cell` takes it off again."""
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
