"""BrEaST (Breast-Lesions-USG): a workbook, and a folder of ultrasound pictures with their masks."""

from pathlib import Path

from ...errors import InputError, listing
from ..columns import chosen_column
from ..sources import SINGLE_SEQUENCE, Cohort, Request, visible
from ..tables import TABLE_ENDINGS, parse_number, read_table

# These say where files are, or are replaced by a column of ours.
_CONSUMED = ("Image_filename", "Mask_tumor_filename", "Mask_other_filename", "Pixel_size", "CaseID")
_NEEDED = ("Image_filename", "Mask_tumor_filename", "Pixel_size", "BIRADS", "Classification")
_MM_PER_CM = 10


def recognises(source: Path) -> bool:
    return bool(_workbooks(source))


def read(request: Request) -> Cohort:
    workbooks = [request.labels] if request.labels else _workbooks(request.source)
    if len(workbooks) > 1:
        raise InputError(f"{listing(workbooks)} could each be BrEaST's table.", "Name one with --labels.")
    table = read_table(workbooks[0], lambda row: _NEEDED[0] in row)
    if lost := [column for column in _NEEDED if column not in table.columns]:
        raise InputError(f"{table.path} lacks BrEaST's column {lost[0]}.", "Use the workbook as it was published.")
    wants_pathology = (request.label or "").casefold() == "pathology"
    label = "pathology" if wants_pathology else chosen_column(table, request.label or "BIRADS")
    folder = request.source if request.source.is_dir() else request.source.parent
    pictures = next((path.parent for path in visible(folder.rglob("case*_tumor.png"))), folder)
    cohort = Cohort([SINGLE_SEQUENCE])
    for line, row in zip(table.lines, table.rows, strict=True):
        case, outcome = Path(row["Image_filename"]).stem, row["Classification"].casefold()
        centimetres = parse_number(row["Pixel_size"])
        row |= {"BIRADS": row["BIRADS"].casefold(), "pathology": outcome if outcome != "normal" else ""}
        ours = {
            "case": case,
            "patient": case,  # the set has one picture of each patient
            "label": row[label],
            SINGLE_SEQUENCE: str(pictures / row["Image_filename"]),
            "mask": row["Mask_tumor_filename"] and str(pictures / row["Mask_tumor_filename"]),
            "pixel_mm": f"{centimetres * _MM_PER_CM:.8g}" if centimetres else "",
        }
        cohort.add({column: cell for column, cell in row.items() if column not in _CONSUMED} | ours, line)
    return cohort


def _workbooks(source: Path) -> list[Path]:
    return [
        path
        for path in (visible(source.iterdir()) if source.is_dir() else [source])
        if path.name.lower().startswith("breast-lesions-usg-clinical") and path.suffix.lower() in TABLE_ENDINGS
    ]
