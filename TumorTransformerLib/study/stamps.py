"""Quick signs that an input has changed, from file sizes and times. Needs only what Slicer bundles."""

import time
from bisect import bisect_left
from functools import lru_cache
from pathlib import Path

from ..files import digest, file_digest, file_name
from ..imaging.registration.alignment import is_correction
from .cases import Case
from .store import Study

# These formats keep their voxels in a second file of the same stem.
_DETACHED = (".mhd", ".nhdr", ".hdr")
# Within this long of its last change, a folder may change again and keep its time.
_CLOCK_TICK_SECONDS = 2


def files_of(image: Path) -> list[Path]:
    if image.suffix.lower() not in _DETACHED:
        return [image]
    # A whole cohort may lie in one folder, which must not be listed again for each of its files.
    stem, changed_at = image.stem, image.parent.stat().st_mtime
    is_settled = time.time() - changed_at > _CLOCK_TICK_SECONDS
    names = (_names_in if is_settled else _names_in.__wrapped__)(image.parent, changed_at)
    first, end = (bisect_left(names, stem + mark) for mark in "./")  # the slash is the character after the dot
    return [image, *(image.parent / name for name in names[first:end])]


@lru_cache(16)
def _names_in(folder: Path, changed_at: float) -> list[str]:
    return sorted(path.name for path in folder.iterdir())


def corrections_of(study: Study, case: Case) -> dict[str, str]:
    """A hash of each transform that is the user's."""
    paths = {name: study.transform_path(case, name) for name in case.scans}
    return {name: file_digest(path) for name, path in paths.items() if is_correction(path)}


def prompt_path(study: Path, case_id: str, class_name: str) -> Path:
    """Where a spatial prompt that the user corrected is kept."""
    return study / "prompts" / file_name(case_id) / f"{file_name(class_name)}.nii.gz"


def case_stamp(study: Study, case: Case) -> str:
    """Changes with anything that the case's prediction depends on, except the model. Empty if a file is gone."""
    # A lesion's views get one answer, so each depends on all.
    stamps = {view.id: _own_stamp(study, view) for view in study.views_of(case)}
    return stamps[case.id] and digest(stamps)


def _own_stamp(study: Study, case: Case) -> str:
    images = case.scans | ({"mask": case.mask} if case.mask else {})
    try:
        files = {name: [file_stamp(file) for file in files_of(path)] for name, path in images.items()}
        prompts = sorted(map(file_stamp, prompt_path(study.folder, case.id, "").parent.glob("[!.]*")))
        corrections = corrections_of(study, case), prompts
    except OSError:
        return ""
    return digest(files, corrections, case.segment, case.point_mm, case.box_mm, case.patient, study.reference_of(case))


def model_stamp(folder: Path) -> str:
    return digest(sorted(file_stamp(path) for path in folder.glob("[!.]*")))[:12]


def file_stamp(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns
