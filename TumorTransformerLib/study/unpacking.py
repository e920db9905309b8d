"""Files that hold more than one scan, or a lesion in another form, become plain ones before a case is checked."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import InputError, Problem, listing
from ..imaging.markups import is_markups, read_markups
from ..imaging.reading import count_volumes, read_grid, read_volumes, write_nifti
from .cases import BOX_COLUMNS, POINT_COLUMNS, Case, text_key
from .columns import image_stem
from .dicom import cells
from .dicom.headers import is_dicom
from .memo import Memo, stamp
from .sources import IMAGES, Request, choose_parts

_CHOICE = re.compile(r"(.+)#([^#/\\]+)")


def unpack(case: Case, request: Request, memo: Memo) -> tuple[list[Case], list[Problem]]:
    """A cine gives a case for each view, and unlabelled marks a case each. Anything else gives one."""
    scans, problems = {}, []
    for sequence, cell in case.scans.items():
        path, choice = _with_choice(cell)
        if path.is_relative_to(request.study / IMAGES):
            scans[sequence] = path
        elif _is_dicom(path):
            headers = cells.headers_of(path)
            if headers[0].get("Modality") == "US":
                return cells.views(request, case, sequence, headers)
            volumes, notes = cells.volumes(request, case, sequence, headers, choice)
            scans |= volumes
            problems += notes
        elif (count := memo.get("volumes", [path], partial(count_volumes, path))) > 1:
            scans |= _volumes(request, case, sequence, path, choice, count)
        else:
            scans[sequence] = path
    return _with_marks(replace(case, scans=scans), request), problems


def _with_choice(cell: Path) -> tuple[Path, str]:
    chosen = _CHOICE.fullmatch(str(cell))
    return (Path(chosen[1]), chosen[2]) if chosen and not cell.exists() else (cell, "")


def _is_dicom(path: Path) -> bool:
    return (path.suffix.lower() == ".dcm" or not image_stem(path.name)) and (path.is_dir() or is_dicom(path))


def _volumes(request: Request, case: Case, sequence: str, path: Path, choice: str, count: int) -> dict[str, Path]:
    parts = choose_parts(sequence, _b_values(path, count) or [str(n + 1) for n in range(count)], choice, str(path))
    files = {name: request.converted_path(case.id, name, ".nii.gz", stamp(path), at) for name, at in parts.items()}
    if not all(file.is_file() for file in files.values()):
        for file, volume in zip(files.values(), read_volumes(path, list(parts.values())), strict=True):
            write_nifti(file, volume)
    return files


def _b_values(path: Path, count: int) -> list[str]:
    """From the `.bval` file that dcm2niix writes beside a diffusion scan."""
    sidecar = path.with_name(f"{image_stem(path.name)}.bval")
    texts = re.findall(rb"\d+\.?\d*(?:e[-+]?\d+)?", sidecar.read_bytes()) if sidecar.is_file() else []
    names, seen = [], Counter[str]()
    for name in (f"b{float(text):.0f}" for text in texts):
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return names if len(names) == count else []


def _with_marks(case: Case, request: Request) -> list[Case]:
    changes: dict[str, dict[str, Any]]
    if case.mask and is_markups(case.mask):
        marks = read_markups(case.mask)
        named = {n: mark for n, mark in marks.items() if len(marks) == 1 or text_key(case.segment) in ("", text_key(n))}
        changes = {
            name: {"box_mm": dict(zip(BOX_COLUMNS, mark, strict=True)), "mask": None}
            if len(mark) == len(BOX_COLUMNS)
            else {"point_mm": dict(zip(POINT_COLUMNS, mark, strict=True)), "box_mm": {}, "mask": None}
            for name, mark in named.items()
        }
    elif case.mask and _is_dicom(case.mask):
        masks = cells.masks(request, case, [read_grid(path) for path in case.scans.values()])
        changes = {name: {"mask": path} for name, path in masks.items()}
    else:
        return [case]
    if not changes or (len(changes) > 1 and case.label):
        found = f"several marks ({listing(changes)})" if changes else f"no mark called {case.segment}"
        raise InputError(f"{case.mask} holds {found}.", "Name one in a `segment` column, with a row per lesion.")
    if len(changes) > 1:
        case = replace(case, patient=case.patient or case.id)
    return [
        replace(case, id=f"{case.id}_{name}" if len(changes) > 1 else case.id, segment="", **change)
        for name, change in changes.items()
    ]
