"""`predict`: a saved model's probabilities and maps for a study."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError, Problem, listing
from ..evaluation.tables import probability_cells
from ..files import PathLike, file_name, write_bytes, write_json
from ..imaging.scaling import baseline_of
from ..learning.cross_validation import missing_sequences
from ..learning.devices import Compute, Precision, choose_compute, with_cpu_fallback
from ..learning.ensemble import Ensemble, Inputs
from ..learning.saved import SavedModel
from ..progress import Listener, Stage, silent
from ..study.cases import text_key
from ..study.folds import patient_groups
from ..study.prepared import Prepared, PreparedCase
from ..study.store import PROBLEMS, Study, write_problems
from ..study.tables import write_table
from .guards import exclusive, nothing_usable
from .preparing import prepare_for

_MARKER, _PREDICTIONS, _MAPS, _PREVIOUS = "prediction.json", "predictions.csv", "maps", "previous"
_RESULTS = (_PREDICTIONS, PROBLEMS, _MAPS)


@dataclass(frozen=True)
class Prediction:
    case: str
    predicted: str
    probabilities: dict[str, float]
    scored_by: str
    """`all folds`, or the one fold that never saw this patient."""
    warnings: str


@dataclass(frozen=True)
class Predictions:
    folder: Path
    cases: list[Prediction]
    problems: list[Problem]


def predict(
    model: PathLike,
    study: PathLike,
    out: PathLike,
    *,
    maps: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
    listener: Listener = silent,
) -> Predictions:
    """Write `out/predictions.csv`, and with `maps` each case's maps and picture.

    A patient that the model trained on is scored by the fold that held that patient out.
    """
    folder = Path(out)
    with exclusive(folder):
        _clear(folder)
        saved = SavedModel.open(model)
        compute = choose_compute(device, precision, listener)
        opened = Study.open(study)
        prepared = prepare_for(opened, saved.crops, _rules_for(opened, saved, listener), listener)
        chosen, refused = _choose_folds(saved, prepared)
        problems = prepared.problems + refused
        write_problems(folder, problems)
        if not chosen:
            raise nothing_usable(problems, folder / PROBLEMS)

        def predict_all(compute: Compute) -> list[Prediction]:
            ensemble, stage, results = Ensemble(saved, compute), Stage(listener, "Predicting", len(chosen)), []
            for case, folds in chosen:
                results.append(_predict_case(ensemble, prepared, case, folds, folder / _MAPS if maps else None))
                stage.advance()
            return results

        results = with_cpu_fallback(predict_all, compute, device, listener)
        rows = [
            {
                "case": result.case,
                **probability_cells(saved.classes, np.array([*result.probabilities.values()])),
                "scored_by": result.scored_by,
                "warnings": result.warnings,
            }
            for result in results
        ]
        write_table(folder / _PREDICTIONS, list(rows[0]), rows)
        shutil.rmtree(folder / _PREVIOUS, ignore_errors=True)
    return Predictions(folder, results, problems)


def _clear(folder: Path) -> None:
    """Move an earlier result out of sight first, so that a failure neither shows it as new nor loses it."""
    if not (folder / _MARKER).is_file():
        if taken := [name for name in (*_RESULTS, _PREVIOUS) if (folder / name).exists()]:
            raise InputError(f"{folder} holds a {taken[0]} that `predict` did not write.", "Choose another OUT folder.")
        write_json(folder / _MARKER, {"format": 1, "use": "For research only, not for diagnosis."})
    if (folder / _PREDICTIONS).is_file():
        shutil.rmtree(folder / _PREVIOUS, ignore_errors=True)
        (folder / _PREVIOUS).mkdir()
        for name in _RESULTS:
            if (folder / name).exists():
                (folder / name).replace(folder / _PREVIOUS / name)
    # Whatever is left comes from a prediction that never finished.
    shutil.rmtree(folder / _MAPS, ignore_errors=True)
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
    """The folds that may score each case, and the cases that none may."""
    patients = patient_groups(prepared.cases).tolist()
    held_out_by: dict[int, set[int]] = defaultdict(set)
    for case, patient in zip(prepared.cases, patients, strict=True):
        held_out_by[patient] |= model.folds_that_held_out(case)
    chosen, refused = [], []
    for case, patient in zip(prepared.cases, patients, strict=True):
        reason = missing_sequences(prepared, case, model.recipe)
        if case.id in prepared.without_scans:
            reason = InputError("Its scans are no longer where cohort.csv says.", "Put them back, or import again.")
        elif len(held_out_by[patient]) > 1:
            reason = InputError(
                "Its patient has images in several training folds, so every fold's model has seen them.",
                "Train again with the `patient` column of this study.",
            )
        if reason:
            refused.append(reason.about(case.id))
        else:
            chosen.append((case, list(held_out_by[patient] or range(len(model.folds)))))
    return chosen, refused


def _predict_case(
    ensemble: Ensemble, prepared: Prepared, case: PreparedCase, folds: list[int], maps: Path | None
) -> Prediction:
    model, inputs = ensemble.model, ensemble.inputs(prepared, case)
    values = ensemble.answer(inputs, folds).model
    prediction = Prediction(
        case.id,
        model.classes[values.argmax()],
        dict(zip(model.classes, values.tolist(), strict=True)),
        f"fold {model.folds[folds[0]]}" if len(folds) == 1 else "all folds",
        _warnings(prepared, case),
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
    from ..learning.maps import compute_maps

    maps = compute_maps(ensemble, inputs, folds)
    predicted = ensemble.model.classes.index(prediction.predicted)
    write_maps(folder, case, maps, ensemble.model.classes, prepared.sequences, predicted)
    title = f"{case.id}\nevidence for {prediction.predicted} ({prediction.probabilities[prediction.predicted]:.0%})"
    write_bytes(folder / f"{file_name(case.id)}.png", case_picture(prepared, case, maps, predicted, title))
