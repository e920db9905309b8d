"""`prepare` and `review`: aligned crops, and a user's say in the alignment."""

from pathlib import Path
from typing import Literal

from ..errors import InputError, listing
from ..files import PathLike
from ..imaging.crop_geometry import CropSettings
from ..imaging.registration.alignment import accept
from ..learning.recipes import ModelName, RecipeName, recipe_named
from ..progress import Listener, silent
from ..study.cases import text_key
from ..study.preparation import prepare_study
from ..study.prepared import Prepared
from ..study.store import PROBLEMS, Study
from .guards import nothing_usable


def prepare(
    study: PathLike,
    *,
    model: ModelName = "radioformer",
    recipe: RecipeName = "auto",
    listener: Listener = silent,
) -> Prepared:
    """Align and crop every case that has changed. The result's `folder` is all that `train` needs."""
    prepared = prepare_for_training(study, recipe_named(model, recipe).as_published, listener)
    # Only here, and not when another job prepares by the way: a running training may still read the old crops.
    prepared.remove_unused()
    return prepared


def prepare_for_training(study: PathLike, as_published: bool, listener: Listener) -> Prepared:
    opened = Study.open(study)
    settings = CropSettings(as_published, whole_volume=not any(case.is_marked for case in opened.cases))
    if settings.whole_volume and opened.cases:
        listener("No case has a lesion marked, so whole volumes are used.")
    return prepare_for(opened, settings, opened.scaling, listener)


def prepare_for(study: Study, settings: CropSettings, rules: dict[str, str], listener: Listener) -> Prepared:
    prepared = prepare_study(study, settings, rules, listener)
    if not prepared.cases:
        raise nothing_usable(prepared.problems, study.folder / PROBLEMS)
    return prepared


def review(study: PathLike, case: str, sequence: str, decision: Literal["accept", "reset"] | Path) -> Path:
    """Accept one pair's transform as it stands, reset it to automatic, or replace it with an ITK transform file.

    Returns where the study keeps that transform.
    """
    opened = Study.open(study)
    found = next((each for each in opened.cases if text_key(each.id) == text_key(case)), None)
    if found is None:
        raise InputError(f"The study has no case {case}.", f"Choose from {listing(each.id for each in opened.cases)}.")
    moving = {text_key(name): name for name in found.scans if name != opened.reference_of(found)}
    if text_key(sequence) not in moving:
        raise InputError(
            f"Case {case} has no sequence {sequence} to align.", f"Choose from {listing(moving.values())}."
        )
    path = opened.transform_path(found, moving[text_key(sequence)])
    if decision == "reset":
        path.unlink(missing_ok=True)
    elif decision != "accept":
        from ..imaging.registration.transform_files import read_transform, write_transform  # needs SimpleITK

        write_transform(path, read_transform(Path(decision)))
    elif path.is_file():
        accept(path)
    else:
        raise InputError(f"{sequence} of case {case} has not been aligned yet.", "Run `prepare` first.")
    return path
