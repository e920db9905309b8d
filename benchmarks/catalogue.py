"""The features that are timed, in the order of a project. Each leaves what the next ones need."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import TumorTransformerLib as library
from TumorTransformerLib.learning.names import MODEL_TITLES
from TumorTransformerLib.reading.answers import Answer, Sheet, now
from TumorTransformerLib.reading.pack import Pack
from TumorTransformerLib.study.prepared import MANIFEST

from . import clicks, inputs

# Of the quick recipes.
SCHEDULES = {
    "radioformer": {"epochs": 2},
    "pg3d": {"epochs": 1, "pretraining_epochs": 1},
    "birads": {"epochs": 1},
}
# In the timed trainings only: a frozen encoder reads every case six to eight times, which would take most of the run.
_SHALLOW = {"radioformer": {"encoder_depth": 1}, "pg3d": {}, "birads": {"encoder_depth": 1}}
FOLDS, PER_CATEGORY = 2, 20

_COMMANDS = {
    "import_study": "import",
    "import_again": "reimport",
    "plan_annotation": "reading annotate",
    "plan_reader_study": "reading study",
    "merge_answers": "reading merge",
    "reading_report": "reading report",
    "agreed_study": "reading agreed",
}


class Job:
    """One call of the library, which can also be spelt as a command."""

    def __init__(self, function: str, *arguments: object, **options: Any) -> None:
        self.function, self.arguments, self.options = function, arguments, options

    def call(self) -> Any:
        return getattr(library, self.function)(*self.arguments, **self.options)

    @property
    def command(self) -> list[object]:
        words: list[object] = [*_COMMANDS.get(self.function, self.function).split()]
        for argument in self.arguments:
            words += argument if isinstance(argument, list) else [argument]
        for name, value in self.options.items():
            if name == "settings":
                words += [f"--set={setting}={each}" for setting, each in value.items()]
            elif name == "cases":
                words += [f"--case={case}" for case in value]
            elif value is not False:
                text = ",".join(value) if isinstance(value, tuple) else value
                words.append(f"--{name.replace('_', '-')}" + f"={text}" * (value is not True))
        return words


@dataclass(frozen=True)
class Feature:
    title: str
    job: Job
    panel: clicks.Setup | None = None
    reset: Callable[[], object] = lambda: None
    """Takes away whatever would spare the next interface its work."""
    heavy: bool = False
    """On the large cohort it runs only as a command, unless the run is thorough."""


def training(study: Path, run: Path, model: str, folds: int = FOLDS, **settings: int) -> Job:
    return Job("train", study, run, model=model, recipe="quick", folds=folds, settings=SCHEDULES[model] | settings)


def trained_models(home: Path, count: int, seed: int) -> dict[str, Path]:
    """One of each method, to which the timed cohorts are new."""
    scans = library.import_study(inputs.write_scans(home / "scans", count, seed), home / "study").folder
    pictures = library.import_study(inputs.write_pictures(home / "pictures", count, seed), home / "breast").folder
    return {
        model: training(pictures if model == "birads" else scans, home / model, model).call().model
        for model in SCHEDULES
    }


def catalogue(home: Path, count: int, sample: int, seed: int, models: dict[str, Path]) -> Iterator[Feature]:
    """DICOM objects are written for only `sample` cases."""
    scans, breast, dicom = home / "study", home / "breast", home / "DICOM study"
    yield from _importing(home, count, seed, scans, breast, dicom)
    yield from _preparing(home, scans)
    for model, study in (("radioformer", scans), ("pg3d", scans), ("birads", breast)):
        yield from _learning(home, study, model, models[model])
    yield _predicting(
        f"Maps and DICOM out, {sample} cases", dicom, models["radioformer"], sample, maps=True, dicom=True
    )
    assert any((home / "out/dicom").iterdir()), "No DICOM was written, so none was timed."
    yield from _testing(home, scans, models["radioformer"])
    yield Feature("Agreement", Job("agreement", inputs.write_ratings(home / "ratings.csv", count, seed)))
    yield from _reading(home, breast, models["birads"])


def _importing(home: Path, count: int, seed: int, scans: Path, breast: Path, dicom: Path) -> Iterator[Feature]:
    sources = {
        "a table": (home / "scans/table.csv", scans, {}),
        "folders": (inputs.write_scans(home / "scans", count, seed), scans, {}),
        "pictures": (inputs.write_pictures(home / "pictures", count, seed), breast, {}),
        "DICOM": (inputs.write_exams(home / "export", count, seed), dicom, {"labels": home / "export/labels.csv"}),
    }
    for kind, (source, study, options) in sources.items():
        job, panel = Job("import_study", source, study, **options), partial(clicks.importing, source, study, **options)
        yield Feature(f"Import {kind}", job, panel, partial(_remove, study), heavy=kind in ("a table", "DICOM"))
    yield Feature("Import DICOM again, unchanged", Job("import_again", dicom), partial(clicks.importing_again, dicom))


def _preparing(home: Path, study: Path) -> Iterator[Feature]:
    case = home / "scans/cases" / inputs.case_name(0)
    forget = partial(_remove, study / "prepared", study / "transforms", study / "cache/file-hashes.json")
    pair = Registering("register", case / "T1.nii.gz", case / "T2.nii.gz", lesion=case / "mask.nii.gz")
    yield Feature("Register one case", pair, partial(clicks.button, study, "Registration", "alignCase"), forget)
    align = partial(clicks.button, study, "Registration", "alignAll")
    yield Feature("Prepare", Job("prepare", study), align, forget, heavy=True)
    yield Feature("Prepare, unchanged", Job("prepare", study), align)
    yield Feature("Audit", Job("audit", study), partial(clicks.button, study, "Results", "audit"))


class Registering(Job):
    @property
    def command(self) -> list[object]:
        """The command also takes a file for the transform."""
        return [*super().command, Path(str(self.arguments[0])).parents[2] / "moved.tfm"]


def _learning(home: Path, study: Path, model: str, trained: Path) -> Iterator[Feature]:
    def forget() -> None:
        cached = [path for path in study.glob("prepared/*/*") if path.name not in ("crops", MANIFEST)]
        _remove(home / model, study / "runs", study / "history", *cached)

    title = MODEL_TITLES[model]
    if model != "radioformer":
        crops = set(study.glob("prepared/*"))
        again = lambda: _remove(*set(study.glob("prepared/*")) - crops)  # noqa: E731
        yield Feature(f"{title}: crop", Job("prepare", study, model=model), None, again, heavy=True)
    job = training(study, home / model, model, **_SHALLOW[model])
    yield Feature(f"{title}: train", job, partial(clicks.training, study, **job.options), forget, heavy=True)
    yield _predicting(f"{title}: predict", study, trained)
    one = _predicting(f"{title}: one case with maps", study, trained, 1, maps=True)
    yield replace(one, panel=partial(clicks.classifying, study, trained), heavy=False)


def _predicting(title: str, study: Path, model: Path, sample: int | None = None, **options: bool) -> Feature:
    cases, out = [case.id for case in library.Study.open(study).cases], study.with_name("out")
    # The panel writes for all cases or none.
    is_all = len(cases[:sample]) == len(cases)
    job = Job("predict", model, study, out, **options, **({} if is_all else {"cases": cases[:sample]}))
    panel = partial(clicks.predicting, study, model, out, **options) if is_all else None
    return Feature(title, job, panel, partial(_remove, out, study / "history"), heavy=True)


def _testing(home: Path, study: Path, model: Path) -> Iterator[Feature]:
    out, runs = home / "out", [home / "radioformer", home / "pg3d"]
    forget = partial(_remove, out, study / "runs", study / "history")
    panel = partial(clicks.evaluating, study, model.parent)
    yield Feature("Evaluate", Job("evaluate", model, study, out), panel, forget, heavy=True)
    yield Feature("Compare", Job("compare", runs, out=out), partial(clicks.comparing, study, runs), forget)


def _reading(home: Path, study: Path, model: Path) -> Iterator[Feature]:
    annotation, trial, copy, agreed = (home / name for name in ("annotation", "trial", "copy", "agreed"))
    job = Job("plan_annotation", study, annotation, readers=inputs.READERS)
    panel = partial(clicks.planning, "Annotation", study, annotation)
    yield Feature("Annotation: set up", job, panel, partial(_remove, annotation))
    shutil.copytree(pack := Pack.open(annotation).folder, copy)
    answer_all(Pack.open(copy))
    panel = partial(clicks.in_round, "Annotation", annotation)
    job, forget = Job("merge_answers", annotation, [copy]), partial(_remove, pack / "answers")
    yield Feature("Annotation: merge", job, partial(panel, "merge", [copy]), forget)
    yield Feature("Annotation: report", Job("reading_report", annotation), partial(panel, "report", []))
    job, forget = Job("agreed_study", annotation, agreed), partial(_remove, agreed)
    yield Feature("Annotation: agreed study", job, partial(panel, "agree", [agreed]), forget)

    design = {"reference": "pathology", "endpoint": "auc", "per_category": PER_CATEGORY}
    job = Job("plan_reader_study", study, model, trial, readers=inputs.READERS, **design)
    panel = partial(clicks.planning_a_trial, study, model, trial, **design)
    yield Feature("Reader study: set up", job, panel, partial(_remove, trial), heavy=True)
    answer_all(Pack.open(trial))
    panel = partial(clicks.in_round, "Reader study", trial, "report", [])
    yield Feature("Reader study: report", Job("reading_report", trial), panel)


def answer_all(pack: Pack) -> None:
    """Scripted readers, who mostly agree."""
    random = np.random.default_rng(0)
    box = [10, 10, -0.5, 30, 25, 0.5] if pack.boxes else None
    for reader in pack.readers:
        for sheet in Sheet.all_of(pack, reader):
            for code in sheet.codes:
                number = (int(code) + (random.random() < 0.2)) % len(pack.categories)
                sheet.put(code, Answer(pack.categories[number], box, [], random.uniform(5, 30), [now().isoformat()]))
            sheet.lock(now())


def _remove(*paths: Path) -> None:
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
