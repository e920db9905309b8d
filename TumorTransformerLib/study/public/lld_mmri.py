"""LLD-MMRI, cropped (`images/<case>/<phase>.nii.gz`) or whole (`labels/Annotation.json`), with its official folds."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, Problem
from ...imaging.geometry import Grid, Volume, affine, apply, translation
from ...imaging.reading import read_file, read_grid, write_nifti
from ...progress import in_parallel
from ..cases import mark_cells
from ..memo import stamp
from ..sources import Cohort, Request, Row, visible
from ..tables import MOST_BYTES, read_pairs

CLASSES = ("haemangioma", "cholangiocarcinoma", "abscess", "metastasis", "cyst", "FNH", "HCC")
PHASES = ("C+V", "C+A", "C+Delay", "C-pre", "T2WI", "DWI", "In Phase", "Out Phase")
"""The first that a case has is its reference."""

_ANNOTATION, _CROPPED = "labels/Annotation.json", "classification_dataset"
_UNLABELLED = "-1"

_Phase = dict[str, Any]


def recognises(source: Path) -> bool:
    return (source / _ANNOTATION).is_file() or any(source.glob("images/*/C+*.nii.gz"))


def read(request: Request) -> Cohort:
    if request.labels or request.label:
        raise InputError("LLD-MMRI holds its own labels.", "Leave out --labels and --label.")
    is_cropped = any(request.source.glob("images/*/C+*.nii.gz"))
    # The published crops have lost their spacing and position.
    cohort = Cohort(list(PHASES), has_geometry=not is_cropped, reference=PHASES[0])
    rows = _cropped(request.source) if is_cropped else _whole(request, cohort.problems)
    listed = _lists(request.source)
    for case in sorted(listed.keys() - {row["case"] for row in rows} - {problem.case for problem in cohort.problems}):
        cohort.problems.append(Problem(case, "It is in a label list, but has no scans.", "Add them.", "set aside"))
    folds = sorted({cells["fold"] for cells in listed.values() if "fold" in cells})
    rows = [row | listed.get(row["case"], {}) for row in rows]
    held_out = "test" if any(row.get("split") == "test" and row.get("label") for row in rows) else "val"
    loose = [row for row in rows if folds and row.get("label") and "fold" not in row and row.get("split") != held_out]
    patients = {patient: at for at, patient in enumerate(dict.fromkeys(row["patient"] for row in loose))}
    for row in loose:
        row["fold"] = folds[patients[row["patient"]] % len(folds)]
    if loose:
        request.listener(f"{len(loose)} labelled cases are in no official fold, and were dealt to the folds in turn.")
    for row in rows:
        cohort.add(row)
    return cohort


def _cropped(source: Path) -> list[Row]:
    return [
        {"case": folder.name, "patient": re.sub(r"_\d{1,2}$", "", folder.name)}
        | {phase: str(path) for phase in PHASES if (path := folder / f"{phase}.nii.gz").is_file()}
        for folder in visible((source / "images").iterdir())
        if folder.is_dir()
    ]


def _lists(source: Path) -> dict[str, Row]:
    """Each case's label, and its fold or split, from the names of the lists that it is in."""
    cases: dict[str, Row] = defaultdict(dict)
    for path in visible([*source.glob("labels/*.txt"), *source.glob(f"{_CROPPED}/labels/*.txt")]):
        name = path.stem.casefold()
        fold = re.fullmatch(r"(train|val)_fold(\d+)", name)
        split = next((split for split in ("test", "val") if split in name and not fold), None)
        for written, number in read_pairs(path):
            cells = cases[written.rpartition("/")[2]]
            found = _label(number, str(path)) | ({"fold": fold[2]} if fold and fold[1] == "val" else {})
            if clash := [column for column, cell in found.items() if cells.get(column, cell) != cell]:
                raise InputError(f"{path} gives {written} another {clash[0]} than a list beside it.", "Remove one.")
            cells |= found | ({"split": split} if split and cells.get("split") != "test" else {})
    for cells in cases.values():
        # Later releases fold the validation cases in with the training cases.
        if "fold" in cells:
            cells["split"] = "train"
    return cases


def _label(number: str, source: str) -> Row:
    if number not in (_UNLABELLED, *map(str, range(len(CLASSES)))):
        raise InputError(f"{source} has the class '{number}'.", "LLD-MMRI's classes are 0 to 6, and -1 for unknown.")
    return {} if number == _UNLABELLED else {"label": CLASSES[int(number)]}


def _whole(request: Request, problems: list[Problem]) -> list[Row]:
    path = request.source / _ANNOTATION
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is larger than {MOST_BYTES // 10**6} MB")
        patients = dict(json.loads(path.read_bytes())["Annotation_info"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} cannot be read ({error}).", "Use the file as it was published.") from error

    def rows_of(patient: str) -> list[Row] | Problem:
        try:
            return _patient_rows(request, patient, {entry["phase"]: entry for entry in patients[patient]})
        except InputError as error:
            return error.about(patient)
        except (ValueError, KeyError, TypeError, StopIteration) as error:
            return InputError(f"Its annotation is incomplete ({error!r}).", f"Check {path}.").about(patient)

    results = in_parallel(rows_of, list(patients), request.listener, "Setting the spacings")
    problems += [result for result in results if isinstance(result, Problem)]
    return [row for result in results if isinstance(result, list) for row in result]


def _patient_rows(request: Request, patient: str, phases: dict[str, _Phase]) -> list[Row]:
    """Each phase gets its true spacing, and is shifted so that its own box of the first lesion is the reference's."""
    files = {
        name: request.source / "images" / patient / phases[name]["studyUID"] / f"{phases[name]['seriesUID']}.nii.gz"
        for name in PHASES
        if name in phases
    }
    grids = {name: _true_grid(read_grid(path), phases[name]) for name, path in files.items()}
    reference = next(iter(files))
    lesions = phases[reference]["annotation"]["lesion"]
    first = min(lesions, key=int)
    centre_mm = _box_mm(grids[reference], lesions[first]).mean(axis=0)
    scans = {}
    for name, grid in grids.items():
        if own := phases[name]["annotation"]["lesion"].get(first):
            grid = grid.moved(translation(centre_mm - _box_mm(grid, own).mean(axis=0)))
        path = request.converted_path(patient, name, ".nii.gz", stamp(files[name]), grid.to_json())
        if not path.is_file():
            write_nifti(path, Volume(read_file(files[name]).volume.voxels, grid))
        scans[name] = str(path)
    return [
        {"case": f"{patient}_{number}" if int(number) else patient, "patient": patient}
        | _label(str(lesion["category"]), "Its annotation")
        | mark_cells(_box_mm(grids[reference], lesion).round(3).ravel().tolist())
        | scans
        for number, lesion in lesions.items()
    ]


def _true_grid(stored: Grid, phase: _Phase) -> Grid:
    between_rows, between_columns = map(float, phase["pixel_spacing"])
    spacing_mm = [float(phase.get("slice_spacing") or phase["slice_thickness"]), between_rows, between_columns]
    return Grid(stored.shape, affine(stored.axes * np.abs(spacing_mm), stored.to_lps[:3, 3]))


def _box_mm(grid: Grid, lesion: _Phase) -> np.ndarray:
    """Low and high corners. As in the organisers' own crops, the last slice is inside and the last pixel is not."""
    box = lesion["bbox"]["3D_box"]
    low, high = (np.array([float(box[f"{axis}_{end}"]) for axis in "zyx"]) for end in ("min", "max"))
    corners = apply(grid.to_lps, [low - 0.5, high + np.array([0.5, -0.5, -0.5])])
    return np.sort(corners, axis=0)
