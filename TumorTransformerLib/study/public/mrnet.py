"""MRNet: `{train,valid}/{axial,coronal,sagittal}/<id>.npy`, with `<split>-<task>.csv` beside them."""

from collections import defaultdict
from pathlib import Path

from ...errors import InputError, Problem, listing
from ..cases import id_key, label_key
from ..sources import Cohort, Request, Row, visible
from ..tables import read_pairs

_PLANES = ("axial", "coronal", "sagittal")
_SPLITS = {"train": "train", "valid": "val", "test": "test"}
_CLASSES = {"abnormal": ("normal", "abnormal"), "acl": ("intact", "tear"), "meniscus": ("intact", "tear")}


def recognises(source: Path) -> bool:
    return any(any((source / split / plane).glob("*.npy")) for split in _SPLITS for plane in _PLANES)


def read(request: Request) -> Cohort:
    task = (request.label or "abnormal").casefold()
    if request.labels or task not in _CLASSES:
        raise InputError("MRNet holds its own labels.", f"Choose --label from {listing(_CLASSES)}, without --labels.")
    request.listener(f"The label is MRNet's `{task}` task. Choose from {listing(_CLASSES)} with --label.")
    cohort = Cohort(list(_PLANES), has_geometry=False, reference="sagittal")
    for split, ours in _SPLITS.items():
        rows: dict[str, Row] = defaultdict(dict)
        for plane in _PLANES:
            for path in visible((request.source / split / plane).glob("*.npy")):
                rows[id_key(path.stem)] |= {"case": path.stem, "split": ours, plane: str(path)}
        for name, classes in _CLASSES.items():
            for table in request.source.glob(f"{split}[-_]{name}.csv"):
                for case, number in read_pairs(table):
                    if label_key(number) not in ("0", "1"):
                        raise InputError(f"{table} labels {case} as '{number}'.", "Write 0 or 1.")
                    if id_key(case) in rows:
                        rows[id_key(case)][name] = classes[int(label_key(number))]
                    elif name == task:
                        cohort.problems.append(Problem(case, "It has a label but no scan.", "Add it.", "set aside"))
        for row in rows.values():
            cohort.add(row | {"label": row.get(task, "")})
            if task not in row:
                problem = f"It has no row in {split}-{task}.csv."
                cohort.problems.append(Problem(row["case"], problem, "Add one to train on it.", "note"))
    return cohort
