"""Volumes in memory become a case of a study, or a case's mask."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..errors import InputError, listing
from ..files import PathLike, digest, file_name
from ..imaging.geometry import Volume
from ..imaging.lesions import Lesion
from ..imaging.reading import write_nifti
from ..progress import silent
from ..study.cases import KNOWN_COLUMNS, Case, text_key
from ..study.edits import MARK_COLUMNS, add_row, edit_cases
from ..study.intake import build_study
from ..study.store import COHORT, DESCRIPTION, Study
from ..study.worklist import rows_in


def add_case(
    study: PathLike, cells: Mapping[str, str], scans: Mapping[str, Volume], mask: Volume | None = None
) -> None:
    """`cells` are those of its row in cohort.csv. The study is created if there is none."""
    folder = Path(study).absolute()
    opened = Study.open(folder) if (folder / DESCRIPTION).is_file() else None
    _check_names(folder, opened, cells["case"], list(scans))
    row = dict(cells) | (_stored_mask(folder, cells["case"], mask) if mask else {})
    # A folder of its own, since a case that left the table may have left its files.
    home = Path("scans") / f"{file_name(row['case'])}-{digest([scan.content_hash() for scan in scans.values()])[:6]}"
    row |= {name: (home / f"{file_name(name)}.nii.gz").as_posix() for name in scans}
    case = Case.from_row(row, list(scans), folder)
    for name, scan in scans.items():
        write_nifti(case.scans[name], scan)
    reference = opened.reference if opened and opened.reference in scans else next(iter(scans))
    checked = build_study(folder, [case], [], reference, {}, silent)
    if not checked.cases:
        for path in case.scans.values():
            path.unlink()
        raise InputError(checked.problems[0].problem, checked.problems[0].remedy)
    if opened:
        add_row(folder, row)
    else:
        checked.save()


def set_mask(study: PathLike, case: str, mask: Volume) -> None:
    """`mask` lies in the reference's space. The earlier mask's file is left as it is."""
    edit_cases(Path(study), {case: _stored_mask(Path(study), case, mask)})


def _check_names(folder: Path, study: Study | None, case: str, sequences: list[str]) -> None:
    if not case or not sequences:
        raise InputError("A case needs an ID and at least one volume.", "Type an ID, and give a volume its sequence.")
    if study is None and (folder / COHORT).exists():
        raise InputError(f"{folder} holds a {COHORT} that is not a study's.", "Choose another folder for the study.")
    if any(text_key(row["case"]) == text_key(case) for row in rows_in(folder / COHORT)):
        raise InputError(f"The study has a case {case} already.", "Give this one another ID.")
    if study and (unknown := [name for name in sequences if name not in study.sequences]):
        raise InputError(f"The study has no sequence {unknown[0]}.", f"Choose from {listing(study.sequences)}.")
    if clash := [name for name in sequences if text_key(name) in KNOWN_COLUMNS]:
        raise InputError(f"A sequence cannot be called {clash[0]}.", "Give it another name.")


def _stored_mask(folder: Path, case: str, mask: Volume) -> dict[str, str]:
    if not mask.voxels.any():
        raise InputError("The segment is empty.", "Draw the lesion in Segment Editor, or choose another segment.")
    # Cut tight, so that it cannot have another sequence's grid and be moved with that sequence.
    tight = Lesion.from_mask(Volume(mask.voxels > 0, mask.grid)).mask
    name = f"masks/{file_name(case)}-{digest(tight.content_hash(), tight.grid.to_json())[:6]}.nii.gz"
    write_nifti(folder / name, Volume(tight.voxels.astype(np.uint8), tight.grid))
    return dict.fromkeys(MARK_COLUMNS, "") | {"mask": name}
