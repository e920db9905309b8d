"""`prepare` and `review`: aligned crops, and a user's say in the alignment."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, Literal

from ..files import PathLike
from ..imaging.crop_geometry import CROP_SHAPE, PICTURE_SHAPE, CropSettings
from ..learning.names import ModelName, RecipeName
from ..learning.recipes import Recipe, recipe_named
from ..progress import Listener, silent
from ..study.crop_shapes import fitted_shape, is_flat
from ..study.edits import decide_alignment, find_case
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
    prepared = prepare_for_training(study, recipe_named(model, recipe), listener)
    # Only here, and not when another job prepares by the way: a running training may still read the old crops.
    prepared.remove_unused()
    return prepared


def align(study: PathLike, cases: Sequence[str] | None = None, listener: Listener = silent) -> None:
    """Bring these cases' alignments and problems up to date, or those of all."""
    opened = Study.open(study)
    prepare_study(opened, crop_settings(opened, recipe_named("radioformer", "auto")), opened.scaling, listener, cases)


def crop_settings(study: Study, recipe: Recipe[Any]) -> CropSettings:
    marked = [case.is_marked for case in study.cases]
    if recipe.layout == "window":
        return CropSettings(recipe.as_published, whole_volume=not any(marked))
    if recipe.layout == "picture":
        return CropSettings(recipe.as_published, True, "picture", PICTURE_SHAPE)
    # If only the positive cases are marked, a crop would give the label away.
    whole = not all(marked)
    if recipe.network.voxels:
        shape: tuple[int, ...] = fitted_shape(study, whole, recipe.network.voxels, multiple=4)
    else:
        shape = (1, *CROP_SHAPE[1:]) if is_flat(study) else CROP_SHAPE
    return CropSettings(recipe.as_published, whole, "volume", shape, study.has_geometry)


def prepare_for_training(
    study: PathLike, recipe: Recipe[Any], listener: Listener, only: Collection[str] | None = None
) -> Prepared:
    opened = Study.open(study)
    settings = crop_settings(opened, recipe)
    if settings.whole_volume and opened.cases and settings.layout != "picture":
        who = "Not every case" if any(case.is_marked for case in opened.cases) else "No case"
        listener(f"{who} has a lesion marked, so whole volumes are used.")
    return prepare_for(opened, settings, opened.scaling, listener, only)


def prepare_for(
    study: Study, settings: CropSettings, rules: dict[str, str], listener: Listener, only: Collection[str] | None = None
) -> Prepared:
    prepared = prepare_study(study, settings, rules, listener, only)
    if not prepared.cases:
        raise nothing_usable(prepared.problems, study.folder / PROBLEMS)
    return prepared


def review(
    study: PathLike, case: str, sequence: str, decision: Literal["accept", "reject", "reset"] | PathLike
) -> Path:
    """Accept or reject one pair's transform, reset it to automatic, or replace it with an ITK transform file.

    Returns where the study keeps that transform.
    """
    opened = Study.open(study)
    found = find_case(opened, case)
    if decision in ("accept", "reject", "reset"):
        return decide_alignment(opened, found, sequence, decision)  # type: ignore[arg-type]
    from ..imaging.registration.transform_files import read_transform  # needs SimpleITK

    return decide_alignment(opened, found, sequence, read_transform(Path(decision)))
