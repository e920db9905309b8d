"""`predict`: a saved model's probabilities and maps for a study."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError, Problem, listing
from ..evaluation.earlier import showing_of
from ..evaluation.tables import answer_cells, write_rows
from ..files import PathLike, file_name, write_bytes, write_json
from ..imaging.geometry import Volume
from ..imaging.scaling import baseline_of
from ..learning.answers import BOX, Answer, conclude, objection, views_of
from ..learning.batching import opinions_on
from ..learning.devices import Compute, choose_compute, with_cpu_fallback
from ..learning.ensemble import Ensemble
from ..learning.maps import Maps
from ..learning.methods import open_ensemble
from ..learning.names import Precision
from ..learning.recognition import Acquaintance, recognise
from ..learning.saved import SavedModel
from ..progress import Listener, Stage, silent
from ..study.cases import Case, id_key, text_key
from ..study.edits import find_case
from ..study.prepared import Prepared, PreparedCase
from ..study.results import DICOM, MAPS, MARKER, PREDICTIONS
from ..study.stamps import case_stamp
from ..study.store import PROBLEMS, Study, write_problems
from .guards import exclusive, nothing_usable
from .preparing import prepare_for

_PREVIOUS = "previous"
_ABOUT = {"format": 1, "use": "For research only, not for diagnosis."}
_RESULTS = (PREDICTIONS, PROBLEMS, MAPS, DICOM)


@dataclass(frozen=True)
class Prediction:
    case: str
    predicted: str
    probabilities: dict[str, float]
    scored_by: str
    """`all folds`, or the one fold that never saw this patient."""
    warnings: str
    extras: dict[str, float]
    """What else the method finds, such as a box."""
    prediction_set: list[str] = field(default_factory=list)
    """The classes that cannot be ruled out. With more than one, the model cannot decide."""
    unlike_training: str = ""
    """Why the answer is not to be relied on, if the case is unlike the training cases."""
    seen: bool = False
    """The model has learned from this patient, so the case must stay out of external figures."""


@dataclass(frozen=True)
class Predictions:
    folder: Path
    cases: list[Prediction]
    problems: list[Problem]


@dataclass(frozen=True)
class Model:
    """A saved model that stays loaded from one `predict` to the next."""

    ensemble: Ensemble
    device: str

    @property
    def classes(self) -> list[str]:
        return self.ensemble.model.classes


def load_model(
    model: PathLike, *, device: str = "auto", precision: Precision = "auto", listener: Listener = silent
) -> Model:
    return Model(open_ensemble(SavedModel.open(model), choose_compute(device, precision, listener)), device)


def predict(
    model: PathLike | Model,
    study: PathLike,
    out: PathLike,
    *,
    cases: Sequence[str] | None = None,
    maps: bool = False,
    dicom: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
    listener: Listener = silent,
) -> Predictions:
    """Write `out/predictions.csv` for these cases or all, and with `maps` each case's maps and picture.

    With `dicom`, cases that came from DICOM also get objects in their source study.

    A patient that the model trained on is scored by the fold that held that patient out.
    """
    folder = Path(out)
    with exclusive(folder):
        _clear(folder)
        loaded = (
            model
            if isinstance(model, Model)
            else load_model(model, device=device, precision=precision, listener=listener)
        )
        saved, opened = loaded.ensemble.model, Study.open(study)
        wanted = opened.cases if cases is None else [find_case(opened, case) for case in cases]
        # Taken before any file is read, so that an edit made meanwhile outdates the result.
        stamps = {case.id: case_stamp(opened, case) for case in wanted}
        only = None if cases is None else {*stamps, *_related(opened, wanted)}
        prepared = prepare_for(opened, saved.crops, rules_for(opened, saved, listener), listener, only)
        known = recognise(saved, prepared)
        problems = [*prepared.problems, *(each.refusal.about(each.case.id) for each in known if each.refusal)]
        problems = [problem for problem in problems if cases is None or problem.case in stamps]
        write_problems(folder, problems)
        usable = [each for each in known if not each.refusal]
        if not any(each.case.id in stamps for each in usable):
            raise nothing_usable(problems, folder / PROBLEMS)
        job = _Job(opened, prepared, {case.id: case for case in wanted}, folder, maps, dicom)

        def predict_all(compute: Compute) -> dict[str, Answer]:
            ensemble = loaded.ensemble if compute == loaded.ensemble.compute else open_ensemble(saved, compute)
            return job.run(ensemble, usable, listener)

        answers = with_cpu_fallback(predict_all, loaded.ensemble.compute, loaded.device, listener)
        results = [
            _prediction(saved, prepared, each, answers[each.case.id]) for each in usable if each.case.id in answers
        ]
        if job.notes:
            write_problems(folder, problems := [*problems, *job.notes.values()])
        if source := prepared.source:
            states = {case: source.states[case] for case in answers}
            with suppress(OSError):  # a read-only study cannot be edited either
                showing_of("predict", saved.title, saved, states, answers).record(source.study)
        rows = [
            {"case": result.case, **answer_cells(saved.classes, answers[result.case])}
            | {"scored_by": result.scored_by, "seen_in_training": "yes" * result.seen, "warnings": result.warnings}
            for result in results
        ]
        write_json(folder / MARKER, _ABOUT | {"inputs": stamps})
        write_rows(folder / PREDICTIONS, rows)
        shutil.rmtree(folder / _PREVIOUS, ignore_errors=True)
    return Predictions(folder, results, problems)


def _clear(folder: Path) -> None:
    """Move an earlier result out of sight first, so that a failure neither shows it as new nor loses it."""
    if not (folder / MARKER).is_file():
        if taken := [name for name in (*_RESULTS, _PREVIOUS) if (folder / name).exists()]:
            raise InputError(f"{folder} holds a {taken[0]} that `predict` did not write.", "Choose another OUT folder.")
        write_json(folder / MARKER, _ABOUT)
    if (folder / PREDICTIONS).is_file():
        shutil.rmtree(folder / _PREVIOUS, ignore_errors=True)
        (folder / _PREVIOUS).mkdir()
        for name in _RESULTS:
            if (folder / name).exists():
                (folder / name).replace(folder / _PREVIOUS / name)
    # Whatever is left comes from a prediction that never finished.
    for name in (MAPS, DICOM):
        shutil.rmtree(folder / name, ignore_errors=True)
    (folder / PROBLEMS).unlink(missing_ok=True)


def _related(study: Study, wanted: Sequence[Case]) -> list[str]:
    """Other views of these lesions, and the other cases by which the model may know their patients."""

    def owner(case: Case) -> str:
        return id_key(case.patient) or id_key(case.others.get("lesion", ""))

    owners = set(map(owner, wanted)) - {""}
    return [case.id for case in study.cases if owner(case) in owners] if owners else []


def rules_for(study: Study, model: SavedModel, listener: Listener) -> dict[str, str]:
    """The model's sequences and rules, in the model's order and the study's spelling."""
    own = {text_key(name): name for name in study.sequences}
    spelling = {name: own.get(text_key(name), name) for name in model.scaling}
    if unknown := [name for name in study.sequences if name not in spelling.values()]:
        if absent := [name for name in model.scaling if text_key(name) not in own]:
            raise InputError(
                f"The model needs {listing(absent)}, and does not know the study's {listing(unknown)}.",
                "Give sequences the model's names, or leave the unknown ones out, and import again.",
            )
        listener(f"The model does not use {listing(unknown)}.")
    baselines = {name: baseline_of(name, model.scaling) for name in model.scaling}
    return {
        spelling[name]: spelling[rule] if baselines[name] not in (name, None) else rule
        for name, rule in model.scaling.items()
    }


@dataclass(frozen=True)
class _Job:
    study: Study
    prepared: Prepared
    wanted: dict[str, Case]
    folder: Path
    maps: bool
    dicom: bool
    notes: dict[str, Problem] = field(default_factory=dict)

    def run(self, ensemble: Ensemble[Any], usable: Sequence[Acquaintance], listener: Listener) -> dict[str, Answer]:
        model, cases = ensemble.model, [each.case for each in usable]
        folds = [each.folds(model) for each in usable]
        lesions = [views for views in views_of(model, cases, folds) if any(cases[at].id in self.wanted for at in views)]
        needed = [at for views in lesions for at in views]
        stage = Stage(listener, "Predicting", len(needed))
        read = opinions_on(
            ensemble, self.prepared, [cases[at] for at in needed], [folds[at] for at in needed], stage, self.study
        )
        opinions, answers = dict(zip(needed, read, strict=True)), dict[int, Answer]()
        for views in lesions:
            unlike = objection(model, [cases[at] for at in views], self.prepared.sequences)
            concluded = zip(views, conclude(model, [opinions[at] for at in views], unlike), strict=True)
            answers |= {at: answer for at, answer in concluded if cases[at].id in self.wanted}
        if self.maps or self.dicom:
            stage = Stage(listener, "Making maps", len(answers))
            for at, answer in answers.items():
                maps = ensemble.maps(ensemble.inputs(self.prepared, cases[at], self.study), folds[at])
                self._export(model, cases[at], answer, maps)
                stage.advance()
        return {cases[at].id: answer for at, answer in answers.items()}

    def _export(self, model: SavedModel, case: PreparedCase, answer: Answer, maps: Maps) -> None:
        if self.maps:
            # Imported here: plain prediction needs neither plotting nor SimpleITK.
            from ..evaluation.pictures import case_picture
            from ..export.map_files import write_maps

            write_maps(self.folder / MAPS, case, maps, model.classes, self.prepared.sequences, answer.called())
            picture = case_picture(self.prepared, case, maps, model.classes, answer, case.id)
            write_bytes(self.folder / MAPS / f"{file_name(case.id)}.png", picture)
        if self.dicom:
            try:
                self._write_dicom(model, case, answer, maps)
            except InputError as error:
                self.notes[case.id] = Problem(case.id, f"No DICOM was written. {error.problem}", error.remedy, "note")

    def _write_dicom(self, model: SavedModel, case: PreparedCase, answer: Answer, maps: Maps) -> None:
        from ..export.dicom import write_dicom

        if answer.unlike:
            # In an archive, the probabilities would stand without the warning.
            raise InputError(f"It is unlike the training cases. {answer.unlike}", "Correct that, and predict again.")
        write_dicom(
            self.folder / DICOM / file_name(case.id),
            self.study,
            self.wanted[case.id],
            dict(zip(model.classes, answer.model.tolist(), strict=True)),
            f"{model.title}, {model.identity}",
            Volume(maps.evidence[answer.called()], case.crop_grid),
            [answer.extras[name] for name in BOX if name in answer.extras] or None,
        )


def _prediction(model: SavedModel, prepared: Prepared, known: Acquaintance, answer: Answer) -> Prediction:
    case, missing = known.case, prepared.missing(known.case)
    warnings = [
        f"Unlike the training cases, so do not rely on this class. {answer.unlike}" * bool(answer.unlike),
        f"{known.seen}, and no fold held it out." * (bool(known.seen) and known.held_out_by is None),
        f"Scored without {listing(missing)}." * bool(missing),
        *(problem.problem for problem in case.problems if problem.effect == "review"),
    ]
    return Prediction(
        case.id,
        model.classes[answer.called()],
        dict(zip(model.classes, answer.model.tolist(), strict=True)),
        "all folds" if known.held_out_by is None else f"fold {model.folds[known.held_out_by]}",
        " ".join(filter(None, warnings)),
        answer.extras,
        [model.classes[index] for index in answer.possible],
        answer.unlike,
        bool(known.seen),
    )
