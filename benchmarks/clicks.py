"""The panels' forms, filled in on the test host up to the click that starts a job."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from TumorTransformerLib.learning.names import MODEL_TITLES

from .inputs import READERS

if TYPE_CHECKING:
    from Testing.host.desk import Desk

Click = tuple[Any, ...]
"""A button, and the answers to the file dialogs that it opens."""
Setup = Callable[["Desk"], Click]


def button(study: Path, tab: str, name: str, desk: "Desk") -> Click:
    return (getattr(_opened(desk, study, tab), name),)


def importing(source: Path, study: Path, desk: "Desk", labels: Path | str = "") -> Click:
    form = desk.window.open("Cases").importForm
    form.widget.collapsed, form.study.edit.text, form.labels.edit.text = False, str(study), str(labels)
    form.source.choose(str(source))
    return (form.start,)


def importing_again(study: Path, desk: "Desk") -> Click:
    return (_opened(desk, study, "Cases").importForm.again,)


def training(study: Path, desk: "Desk", model: str, recipe: str, folds: int, settings: dict[str, int]) -> Click:
    panel = _opened(desk, study, "Train")
    panel.reset()
    panel.model.currentText, panel.recipe.currentText, panel.folds.value = MODEL_TITLES[model], recipe, folds
    panel.settings.text = " ".join(f"{name}={value}" for name, value in settings.items())
    return (panel.start,)


def predicting(study: Path, model: Path, out: Path, desk: "Desk", maps: bool = False, dicom: bool = False) -> Click:
    panel = _opened(desk, study, "Predict")
    desk.session.predictions.choose(model)
    panel.exportSection.collapsed, panel.withMaps.checked, panel.withDicom.checked = False, maps, dicom
    return panel.export, out


def classifying(study: Path, model: Path, desk: "Desk") -> Click:
    panel = _opened(desk, study, "Predict")
    desk.session.predictions.choose(model)
    return (panel.classify,)


def evaluating(study: Path, run: Path, desk: "Desk") -> Click:
    shutil.copytree(run, study / "runs/1")
    panel = _opened(desk, study, "Results")
    panel.result.currentText, panel.outside.edit.text = "Run 1", str(study)
    return (panel.evaluate,)


def comparing(study: Path, runs: Sequence[Path], desk: "Desk") -> Click:
    for number, run in enumerate(runs, 1):
        shutil.copytree(run, study / f"runs/{number}")
    panel = _opened(desk, study, "Results")
    panel.result.currentText = "Run 1"
    return (panel.compare,)


def planning(tab: str, study: Path, folder: Path, desk: "Desk") -> Click:
    panel = _opened(desk, study, tab)
    panel.setup.collapsed, panel.readers.text, panel.newFolder.edit.text = False, ", ".join(READERS), str(folder)
    return (panel.create,)


def planning_a_trial(
    study: Path, model: Path, folder: Path, desk: "Desk", reference: str, endpoint: str, per_category: int
) -> Click:
    click, panel = planning("Reader study", study, folder, desk), desk.window.panel
    panel.reference.currentText, panel.endpoint.currentText = reference, endpoint
    panel.model.edit.text, panel.perCategory.value = str(model), per_category
    return click


def in_round(tab: str, folder: Path, name: str, answers: Sequence[Path], desk: "Desk") -> Click:
    panel = desk.window.open(tab)
    panel.folder.choose(str(folder))
    return getattr(panel, name), *answers


def _opened(desk: "Desk", study: Path, tab: str) -> Any:
    desk.open_study(study)
    desk.settle()
    return desk.window.open(tab)
