"""Which of a user's columns and files are which."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..errors import InputError, listing
from .cases import BOX_COLUMNS, KNOWN_COLUMNS, POINT_COLUMNS, cell_path, id_key
from .tables import Table, column_key, read_table

IMAGE_ENDINGS = (
    *(".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr", ".gipl.gz", ".gipl", ".mnc", ".vtk"),
    *(".dcm", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".mrk.json"),
)

_ALIASES = {
    "case": ("caseid", "casenumber", "caseno", "casename", "id"),
    "patient": ("patientid", "patientnumber", "patientno", "patid", "pid", "subject", "subjectid", "mrn"),
    "exam": ("accession", "accessionnumber", "accessionno", "examdate", "studydate"),
    "label": ("labels", "class", "diagnosis"),
    "mask": ("masks", "maskpath", "maskfile", "segmentation", "seg", "roi"),
}
_MARKS = (*POINT_COLUMNS, *BOX_COLUMNS, "pixel_mm")
_OURS = {column_key(column): column for column in KNOWN_COLUMNS}
_ID_KEYS = {
    "case",
    "patient",
    "image",
    "file",
    "filename",
    "accession",
    "accessionnumber",
    *_ALIASES["case"],
    *_ALIASES["patient"],
}
_MASK_WORD = re.compile(r"(?<![a-z])(mask|segmentation|seg|roi|label|labels|labelmap|lesion|tumou?r)(?![a-z])", re.I)


def image_stem(name: str) -> str | None:
    """The name without its image ending, or None if it has none."""
    return next((name[: -len(ending)] for ending in IMAGE_ENDINGS if name.lower().endswith(ending)), None)


def file_stem(cell: str) -> str:
    """`img7` where a table names its case `scans/img7.png`."""
    return re.split(r"[/\\]", stem)[-1] if (stem := image_stem(cell)) else cell


def mask_owners(stem: str) -> list[str]:
    """The pictures that a file could be the mask of: `img7` for `img7_mask_2` and for `mask_img7`."""
    return [(stem[: word.start()] or stem[word.end() :]).strip(" _-.") for word in _MASK_WORD.finditer(stem)]


def is_mask_name(stem: str) -> bool:
    return _MASK_WORD.search(stem) is not None


def mask_suffix(stem: str) -> str:
    """What tells this mask from the case's others: `2` for `mask_2`."""
    return _MASK_WORD.sub("", stem, count=1).strip(" _-.")


def read_cohort_table(path: Path, label: str | None, folder_names: Collection[str] = ()) -> Table:
    """Read a cohort or label table, with its columns renamed to ours."""
    table = read_table(path, lambda row: any(column_key(cell) in _ID_KEYS for cell in row))
    source: dict[str, str] = {}
    for column in table.columns:
        if ours := _OURS.get(column_key(column)):
            source.setdefault(ours, column)
    if label:
        source["label"] = chosen_column(table, label)
    by_key = {column_key(column): column for column in table.columns}
    for ours, aliases in _ALIASES.items():
        found = [by_key[key] for key in aliases if key in by_key and by_key[key] not in source.values()]
        if found and ours not in source and (ours != "mask" or holds_images(table, found[0])):
            source[ours] = found[0]
    if folder_names and (folder_column := _folder_column(table, source, folder_names)):
        source.setdefault("case", folder_column)
        source["folder"] = folder_column
    if "case" not in source and "patient" not in source:
        raise InputError(
            f"{path} has no column of case IDs; it has {listing(table.columns)}.", "Call that column `case`."
        )
    source.setdefault("case", source.get("patient", ""))
    rest = [column for column in table.columns if column not in source.values()]
    if folder_names and "label" not in source:
        if rest and len(rest) + len({source[ours] for ours in source if ours not in _MARKS}) > 2:
            raise InputError(
                f"It is not clear which column of {path} is the label.",
                f"Name it with --label: {listing(rest)}.",
            )
        source |= {"label": rest.pop()} if rest else {}
    source |= {f"{column} (table)" if column in (*KNOWN_COLUMNS, "folder") else column: column for column in rest}
    rows = [{ours: row[theirs] for ours, theirs in source.items()} for row in table.rows]
    return replace(table, columns=list(source), rows=rows)


def holds_images(table: Table, column: str) -> bool:
    """File names, perhaps with a `#` choice after them; or paths of DICOM files or folders, which have no ending."""
    cells = [row[column].rpartition("#")[0] or row[column] for row in table.rows if row[column]]
    if any(image_stem(cell) for cell in cells) or any(image_stem(row[column]) for row in table.rows):
        return True
    paths = [cell_path(cell, table.path.parent) for cell in cells[:20] if re.search(r"\w[/\\]+\w", cell)]
    return any(map(os.path.exists, paths))


def chosen_column(table: Table, label: str) -> str:
    for column in table.columns:
        if column_key(column) == column_key(label):
            return column
    raise InputError(f"{table.path} has no column {label}.", f"Choose --label from {listing(table.columns)}.")


def _folder_column(table: Table, source: dict[str, str], folder_names: Collection[str]) -> str | None:
    """The column that names the case folders: the case's, the patient's, or the only one that fits."""
    keys = {id_key(name) for name in folder_names}
    matches = {column: len({id_key(file_stem(row[column])) for row in table.rows} & keys) for column in table.columns}
    if named := [source[ours] for ours in ("case", "patient") if ours in source]:
        fitting = [column for column in named if matches[column]]
        # A column called just `ID` may be row numbers, which match numbered folders by accident.
        if len(fitting) == 2 and column_key(fitting[0]) == "id" and not _agree(table, *fitting):
            raise InputError(
                f"Both {fitting[0]} and {fitting[1]} in {table.path} could name the case folders.",
                "Call the one that does `case`.",
            )
        if fitting:
            return fitting[0]
    fitting = [column for column in table.columns if matches[column] > min(len(keys), len(table.rows)) / 2]
    # Beside a column of IDs, only file names are trusted: ages may match numbered folders by accident.
    fitting = [
        column for column in fitting if column != source.get("mask") and (not named or holds_images(table, column))
    ]
    return fitting[0] if len(fitting) == 1 else next(iter(named), None)


def _agree(table: Table, first: str, second: str) -> bool:
    return all(id_key(row[first]) == id_key(row[second]) for row in table.rows)
