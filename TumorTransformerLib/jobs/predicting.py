"""`predict`: a saved model's probabilities and maps for a study."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import InputError, Problem, listing
from ..evaluation.tables import probability_cells
from ..files import PathLike, file_name, write_bytes, write_json
from ..imaging.scaling import baseline_of
from ..learning.devices import Compute, choose_compute, with_cpu_fallback
from ..learning.ensemble import Ensemble, Inputs
from ..learning.methods import open_ensemble
from ..learning.names import Precision
from ..learning.plan import missing_sequences
from ..learning.saved import SavedModel
from ..progress import Listener, Stage, silent
from ..study.cases import id_key, text_key
from ..study.edits import find_case
from ..study.folds import TRAIN, patient_groups
from ..study.prepared import Prepared, PreparedCase
from ..study.results import MAPS, MARKER, PREDICTIONS
from ..study.stamps import case_stamp
from ..study.store import PROBLEMS, Study, write_problems
from ..study.tables import write_table
from .guards import exclusive, nothing_usable
from .preparing import prepare_for

_PREVIOUS = "previous"
_ABOUT = {"format": 1, "use": "For research only, not for diagnosis."}
_RESULTS = (PREDICTIONS, PROBLEMS, MAPS)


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
    device: str = "auto",
    precision: Precision = "auto",
    listener: Listener = silent,
) -> Predictions:
    """Write `out/predictions.csv` for these cases or all, and with `maps` each case's maps and picture.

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
        # A patient's other cases may be what the model knows that patient by.
        patients = {id_key(case.patient) for case in wanted if case.patient}
        only = None if cases is None else {*stamps, *(c.id for c in opened.cases if id_key(c.patient) in patients)}
        prepared = prepare_for(opened, saved.crops, _rules_for(opened, saved, listener), listener, only)
        usable, refused = _choose_folds(saved, prepared)
        chosen = [(case, folds) for case, folds in usable if case.id in stamps]
        problems = [problem for problem in prepared.problems + refused if cases is None or problem.case in stamps]
        write_problems(folder, problems)
        if not chosen:
            raise nothing_usable(problems, folder / PROBLEMS)

        def predict_all(compute: Compute) -> list[Prediction]:
            ensemble = loaded.ensemble if compute == loaded.ensemble.compute else open_ensemble(saved, compute)
            stage, results = Stage(listener, "Predicting", len(chosen)), []
            for case, folds in chosen:
                results.append(_predict_case(ensemble, opened, prepared, case, folds, folder / MAPS if maps else None))
                stage.advance()
            return results

        results = with_cpu_fallback(predict_all, loaded.ensemble.compute, loaded.device, listener)
        rows = [
            {
                "case": result.case,
                **probability_cells(
                    saved.classes,
                    np.array([*result.probabilities.values()]),
                    saved.classes.index(result.predicted),
                    result.extras,
                ),
                "scored_by": result.scored_by,
                "warnings": result.warnings,
            }
            for result in results
        ]
        write_json(folder / MARKER, _ABOUT | {"inputs": stamps})
        write_table(folder / PREDICTIONS, list(rows[0]), rows)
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
    shutil.rmtree(folder / MAPS, ignore_errors=True)
    (folder / PROBLEMS).unlink(missing_ok=True)


def _rules_for(study: Study, model: SavedModel, listener: Listener) -> dict[str, str]:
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


def _choose_folds(model: SavedModel, prepared: Prepared) -> tuple[list[tuple[PreparedCase, list[int]]], list[Problem]]:
    """For each case the fold that held its patient out, if any did; and the cases that no fold may score."""
    patients = patient_groups(prepared.cases, prepared.has_views).tolist()
    held_out_by: dict[int, set[int]] = defaultdict(set)
    for case, patient in zip(prepared.cases, patients, strict=True):
        held_out_by[patient] |= model.folds_that_held_out(case)
    chosen, refused = [], []
    for case, patient in zip(prepared.cases, patients, strict=True):
        reason = missing_sequences(prepared, case, model.recipe)
        if case.id in prepared.without_scans:
            reason = InputError("Its scans are no longer where cohort.csv says.", "Put them back, or import again.")
        elif TRAIN in held_out_by[patient]:
            reason = InputError(
                "The model trained on its patient, and has no fold that held that patient out.",
                "To score training patients, train with several folds and no leaking split.",
            )
        elif len(held_out_by[patient]) > 1:
            reason = InputError(
                "Its patient has images in several training folds, so every fold's model has seen them.",
                "Train again with the `patient` column of this study.",
            )
        if reason:
            refused.append(reason.about(case.id))
        else:
            chosen.append((case, list(held_out_by[patient])))
    return chosen, refused


def _predict_case(
    ensemble: Ensemble, study: Study, prepared: Prepared, case: PreparedCase, folds: list[int], maps: Path | None
) -> Prediction:
    model, inputs = ensemble.model, replace(ensemble.inputs(prepared, case), hints=ensemble.hints(study, case))
    scored_by = f"fold {model.folds[folds[0]]}" if folds else "all folds"
    folds = folds or list(range(len(model.folds)))
    answer = ensemble.answer(inputs, folds)
    values = answer.model
    prediction = Prediction(
        case.id,
        model.classes[answer.called()],
        dict(zip(model.classes, values.tolist(), strict=True)),
        scored_by,
        _warnings(prepared, case),
        answer.extras,
    )
    if maps:
        _write_maps(maps, ensemble, prepared, case, inputs, folds, prediction)
    return prediction


def _warnings(prepared: Prepared, case: PreparedCase) -> str:
    missing = prepared.missing(case)
    doubts = [problem.problem for problem in case.problems if problem.effect == "review"]
    return " ".join([f"Scored without {listing(missing)}."] * bool(missing) + doubts)


def _write_maps(
    folder: Path,
    ensemble: Ensemble,
    prepared: Prepared,
    case: PreparedCase,
    inputs: Inputs,
    folds: Sequence[int],
    prediction: Prediction,
) -> None:
    # Imported here: plain prediction needs neither plotting nor SimpleITK.
    from ..evaluation.pictures import case_picture
    from ..export.map_files import write_maps

    maps = ensemble.maps(inputs, folds)
    predicted = ensemble.model.classes.index(prediction.predicted)
    write_maps(folder, case, maps, ensemble.model.classes, prepared.sequences, predicted)
    title = f"{case.id}\nevidence for {prediction.predicted} ({prediction.probabilities[prediction.predicted]:.0%})"
    write_bytes(folder / f"{file_name(case.id)}.png", case_picture(prepared, case, maps, predicted, title))
