"""A folder of PNG or JPEG pictures, each a case, with `<name>_mask` files or a `masks` folder."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from ..errors import Problem
from .columns import image_stem, is_mask_name, mask_owners, mask_suffix
from .folders import SNAPSHOT_ENDINGS, CaseFiles, join_labels, without_case_name
from .sources import SINGLE_SEQUENCE, Cohort, Request, visible
from .store import is_study

_BY_FOLDER = "folder"
_MASK_FOLDERS = {"mask", "masks", "label", "labels", "seg", "segmentation", "segmentations", "gt", "annotations"}


def recognises(source: Path) -> bool:
    """As opposed to a folder per case, where names repeat from folder to folder or a mask is just `mask`."""
    files = [path for path in _images(source) if not _in_mask_folder(path, source)]
    if not files or any(path.suffix.lower() not in SNAPSHOT_ENDINGS for path in files):
        return False
    stems = [path.stem if path.parent == source else without_case_name(path.stem, path.parent.name) for path in files]
    if any(is_mask_name(stem) and not mask_suffix(stem) for stem in stems):
        return False
    return len({stem.casefold() for stem in stems}) > len(stems) / 2 and len(files) > len(
        {path.parent for path in files} - {source}
    )


def read(request: Request) -> Cohort:
    files = _images(request.source)
    stems = {path.stem for path in files if not _in_mask_folder(path, request.source)}
    pictures, masks, orphans = [], defaultdict(list), []
    for path in files:
        apart = _in_mask_folder(path, request.source)
        if owner := next((name for name in [path.stem] * apart + mask_owners(path.stem) if name in stems), None):
            masks[owner].append(path)
        elif apart or "mask" in path.stem.casefold():
            orphans.append(Problem(path.stem, f"The mask {path} has no picture.", "Name it <picture>_mask.", "note"))
        else:
            pictures.append(path)
    repeats = Counter(path.stem for path in pictures)
    by_folder = not request.labels and (request.label or "").casefold() == _BY_FOLDER
    cases: dict[str, CaseFiles] = {}
    for path in pictures:
        is_unique = repeats[path.stem] == 1
        name = path.stem if is_unique else f"{path.parent.name}_{path.stem}"
        case = cases.setdefault(name, CaseFiles(name, path.parent))
        case.scans[SINGLE_SEQUENCE].append(path)
        for mask in masks[path.stem]:
            if is_unique or path.parent in (mask.parent, mask.parent.parent):
                case.masks[mask] = mask.stem.replace(path.stem, "", 1)
        if path.parent != request.source:
            case.cells["label" if by_folder else "subfolder"] = path.parent.name
    cohort = join_labels(cases, replace(request, label=None) if by_folder else request)
    cohort.problems += orphans
    return cohort


def _images(folder: Path) -> list[Path]:
    if not folder.is_dir() or is_study(folder):
        return []
    return [
        image
        for path in visible(folder.iterdir())
        for image in ([path] if image_stem(path.name) else [] if path.is_symlink() else _images(path))
    ]


def _in_mask_folder(path: Path, source: Path) -> bool:
    return path.parent != source and path.parent.name.casefold() in _MASK_FOLDERS
