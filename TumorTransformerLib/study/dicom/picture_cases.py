"""The cases of an ultrasound exam: one for each still, and for each view of a cine."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ...errors import InputError
from ...files import digest, file_digest
from ..cases import BOX_COLUMNS, POINT_COLUMNS, given, id_key, text_key
from ..columns import file_stem, mask_owners
from ..sources import SINGLE_SEQUENCE, Row
from ..tables import column_key
from .context import Intake, Job, Result
from .conversion import convert_views, frames_of_picture
from .exams import Match
from .headers import Header, number


def picture_jobs(intake: Intake, name: str, matches: list[Match]) -> list[Job]:
    shown = [(match, _pictures_of(match)) for match in matches]
    uses = Counter((header["path"], match.row.get("frame")) for match, headers in shown for header in headers)
    jobs: list[Job] = []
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
            cases = {frame: intake.key.part(name, digest(tag, frame), f"{title} {frame + 1}") for frame in frames}
            # A row's pictures show its one lesion. Without a row, only a cine's frames are known to.
            lesion = given(match.row.get("lesion", "")) or (match.line or header["path"],)
            row = intake.row(cases[frames[0]], name, match)
            row["lesion"] = f"{name}_L{lesion_numbers.setdefault(lesion, len(lesion_numbers) + 1)}"
            if cell := given(match.row.get("mask", "")):
                row["mask"] = str(intake.mask_path(cell, match.exam))
            elif beside := [path for path in match.exam.masks if is_mask_of(path, [header])]:
                if len(beside) > 1:
                    raise InputError(
                        "One of its pictures has several masks.", "Name each in a `mask` column, with a row per lesion."
                    )
                row["mask"] = str(beside[0])
            jobs.append((cases[frames[0]], partial(_convert_views, intake, header, cases, row, match.line)))
    return jobs


def _convert_views(intake: Intake, header: Header, cases: dict[int, str], row: Row, line: int) -> Result:
    views, problems = convert_views(intake.request, header, cases)
    stated = {"pixel_mm": row["pixel_mm"]} if given(row.get("pixel_mm", "")) else {}
    return [(row | view | stated, line) for view in views], problems


def is_mask_of(mask: Path, pictures: Sequence[Header]) -> bool:
    """As `IM7_mask.png` is of `IM7.dcm` in the same folder."""
    owners = {mask.with_name(name) for name in mask_owners(mask.stem) if name}
    return any((path := Path(picture["path"])).with_name(file_stem(path.name)) in owners for picture in pictures)


def _pictures_of(match: Match) -> list[Header]:
    """Those that the row names, or all of the exam's; and of a file that was exported twice, one copy."""
    headers = sorted(match.exam.pictures, key=lambda header: (number(header, "InstanceNumber") or 0, header["path"]))
    if wanted := next((cell for column, cell in match.row.items() if column_key(column) == SINGLE_SEQUENCE), ""):
        named = [h for h in headers if text_key(file_stem(Path(h["path"]).name)) == text_key(file_stem(wanted))]
        headers = named or [header for header in headers if id_key(header.get("InstanceNumber", "")) == id_key(wanted)]
    uids = Counter(header.get("SOPInstanceUID") for header in headers)
    return list(
        {file_digest(Path(h["path"])) if uids[h.get("SOPInstanceUID")] > 1 else h["path"]: h for h in headers}.values()
    )
