"""`predict`: a saved model's probabilities and maps for a study."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError, Problem, listing
from ..evaluation.tables import probability_cells
from ..files import PathLike, file_name, write_bytes, write_json
from ..learning.cross_validation import missing_sequences
from ..learning.devices import Precision, choose_compute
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
        ensemble = Ensemble(saved, choose_compute(device, precision, listener))
        prepared = prepare_for(
            _in_model_terms(Study.open(study), saved, listener), saved.crops, saved.scaling, listener
        )
        patients = patient_groups(prepared.cases).tolist()
        relatives = defaultdict(list)
        for case, patient in zip(prepared.cases, patients, strict=True):
            relatives[patient].append(case)

        problems, rows, results = list(prepared.problems), [], []
        stage = Stage(listener, "Predicting", len(prepared.cases))
        for case, patient in zip(prepared.cases, patients, strict=True):
            try:
                if reason := missing_sequences(prepared, case, saved.recipe):
                    raise reason
                folds, scored_by = _folds_for(saved, relatives[patient])
            except InputError as error:
                problems.append(error.about(case.id))
            else:
                inputs = ensemble.inputs(prepared, case)
                values = ensemble.answer(inputs, folds).model
                cells = probability_cells(saved.classes, values)
                by_class = dict(zip(saved.classes, values.tolist(), strict=True))
                results.append(Prediction(case.id, cells["predicted"], by_class, scored_by, _warnings(prepared, case)))
                rows.append({"case": case.id, **cells, "scored_by": scored_by, "warnings": results[-1].warnings})
                if maps:
                    _write_maps(folder / _MAPS, ensemble, prepared, case, inputs, folds, results[-1])
            stage.advance()
        write_problems(folder, problems)
        if not rows:
            raise nothing_usable(problems, folder / PROBLEMS)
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


def _in_model_terms(study: Study, model: SavedModel, listener: Listener) -> Study:
    """The model's rules apply, under the model's spelling of each sequence."""
    known = {text_key(name): name for name in model.scaling}
    spelling = {name: known.get(text_key(name), name) for name in study.sequences}
    if unknown := [name for name in study.sequences if text_key(name) not in known]:
        absent = [name for name in model.scaling if name not in spelling.values()]
        if absent:
            raise InputError(
                f"The model needs {listing(absent)}, and does not know the study's {listing(unknown)}.",
                "Give sequences the model's names, or leave the unknown ones out, and import again.",
            )
        listener(f"The model does not use {listing(unknown)}.")
    cases = [replace(case, scans={spelling[name]: path for name, path in case.scans.items()}) for case in study.cases]
    return replace(study, cases=cases, reference=spelling.get(study.reference, study.reference))


def _folds_for(model: SavedModel, relatives: Sequence[PreparedCase]) -> tuple[Sequence[int], str]:
    folds = sorted(model.folds_that_held_out(relatives))
    if len(folds) > 1:
        raise InputError(
            "Its patient has images in several training folds, so every fold's model has seen them.",
            "Train again with the `patient` column of this study.",
        )
    return (folds, f"fold {model.folds[folds[0]]}") if folds else (range(len(model.folds)), "all folds")


def _warnings(prepared: Prepared, case: PreparedCase) -> str:
    missing = [name for name in prepared.sequences if name not in case.findings.statistics]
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
