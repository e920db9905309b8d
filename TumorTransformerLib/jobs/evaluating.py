"""`evaluate`: a saved model's report on an outside labelled study."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError, Problem, listing
from ..evaluation.audit import audit_plan
from ..evaluation.report import Run, write_results
from ..files import PathLike, read_versioned_json, write_json
from ..learning.devices import Compute, choose_compute, with_cpu_fallback
from ..learning.methods import open_ensemble
from ..learning.names import Precision
from ..learning.plan import Plan, copies_in, groups_by_id
from ..learning.recognition import recognise
from ..learning.runs import EVALUATION
from ..learning.saved import SavedModel
from ..learning.scoring import answers_for, read_held_out
from ..progress import Listener, silent
from ..study.folds import TEST, Folds
from ..study.ordered_categories import category_key
from ..study.prepared import Prepared
from ..study.store import Study
from .guards import exclusive, nothing_usable
from .outputs import require_own
from .predicting import rules_for
from .preparing import prepare_for


def evaluate(
    model: PathLike,
    study: PathLike,
    out: PathLike,
    *,
    device: str = "auto",
    precision: Precision = "auto",
    listener: Listener = silent,
) -> Run:
    """Score every labelled case whose patient the model never learned from. Nothing is fitted to this study."""
    folder, saved, opened = Path(out), SavedModel.open(model), Study.open(study)
    require_own(folder, EVALUATION, "evaluate")
    plan = _outside_plan(saved, prepare_for(opened, saved.crops, rules_for(opened, saved, listener), listener))
    audit = audit_plan(plan)
    for line in audit.lines:
        listener(line)

    def finish(compute: Compute) -> Run:
        ensemble = open_ensemble(saved, compute)
        answers = answers_for(plan, saved, read_held_out(plan, ensemble, listener))
        return write_results(folder, plan, ensemble, answers, audit, listener, external=True)

    with exclusive(folder):
        identity = {"model": saved.identity, "data": plan.fingerprint}
        if (folder / EVALUATION).is_file() and read_versioned_json(folder / EVALUATION, 1) != identity:
            raise InputError(
                f"{folder} holds a test of another model, or on other data.",
                "It is left as it is. Choose a new OUT folder.",
            )
        write_json(folder / EVALUATION, {"format": 1, **identity})
        return with_cpu_fallback(finish, choose_compute(device, precision, listener), device, listener)


def _outside_plan(model: SavedModel, prepared: Prepared) -> Plan:
    # The exact spelling comes last, and so wins where two classes have one key.
    places = {key(name): index for key in (category_key, str) for index, name in enumerate(model.classes)}
    cases, labels, left_out = [], [], list[Problem]()
    for known in sorted(recognise(model, prepared), key=lambda known: known.case.id):
        case, reason = known.case, known.refusal
        label = places.get(case.label, places.get(category_key(case.label)))
        if known.seen:
            reason = InputError(f"{known.seen}.", "It is kept out of external figures.")
        elif not case.label:
            reason = InputError("It has no label.", "Add one to score it.")
        elif label is None:
            reason = InputError(f"The model has no class '{case.label}'.", f"Its classes are {listing(model.classes)}.")
        if reason:
            left_out.append(reason.about(case.id))
        else:
            cases.append(replace(case, label=model.classes[label or 0]))
            labels.append(label)
    if not cases:
        raise nothing_usable(left_out, None)
    group_of = groups_by_id(prepared, copied := copies_in(prepared))
    folds = Folds(model.folds, np.full(len(cases), TEST), np.array([group_of[case.id] for case in cases]), [])
    return Plan(
        prepared, model.recipe, model.seed or 0, cases, model.classes, np.array(labels), folds, left_out, copied
    )
