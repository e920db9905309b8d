"""Held-out cases calibrate the model and are scored by it, but no case does both for the same fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..progress import Listener, Stage
from ..study.folds import TEST, TRAIN
from .answers import MALIGNANCY, PARTS, Answer, Opinion, conclude, logits_of, objection, pooled, views_of
from .batching import opinions_on
from .calibration import LEAST_PATIENTS, Calibration, Calibrator, least_probabilities
from .ensemble import Ensemble
from .plan import Plan, scoring_folds
from .saved import SavedModel


@dataclass(frozen=True)
class Lesion:
    """The cases that show one lesion, as positions in the plan, with an opinion for each."""

    cases: list[int]
    opinions: list[Opinion]


def read_held_out(plan: Plan, ensemble: Ensemble, listener: Listener) -> list[Lesion]:
    """Every case that some model did not train on. What users have drawn for the model is withheld."""
    held_out = np.flatnonzero(plan.folds.of_case != TRAIN).tolist()
    cases, folds = [plan.cases[index] for index in held_out], [scoring_folds(plan, index) for index in held_out]
    opinions = opinions_on(ensemble, plan.prepared, cases, folds, Stage(listener, "Scoring held-out cases", len(cases)))
    lesions = views_of(ensemble.model, cases, folds)
    return [Lesion([held_out[view] for view in views], [opinions[view] for view in views]) for views in lesions]


def answers_for(plan: Plan, model: SavedModel, lesions: Sequence[Lesion]) -> dict[int, Answer]:
    """By position in the plan, for `plan.folds.scored`."""
    scored, answers = set(plan.folds.scored.tolist()), dict[int, Answer]()
    for lesion in lesions:
        if scored.intersection(lesion.cases):
            unlike = objection(model, [plan.cases[index] for index in lesion.cases], plan.prepared.sequences)
            answers.update(zip(lesion.cases, conclude(model, lesion.opinions, unlike), strict=True))
    return {index: answers[index] for index in sorted(scored)}


def calibrated(plan: Plan, model: SavedModel, lesions: Sequence[Lesion]) -> SavedModel:
    """Each fold's model is calibrated on what the other folds held out; a single model on its `val` split."""
    leaking = plan.folds.leaking
    opinions = {
        lesion.cases[0]: logits_of(pooled(lesion.opinions))
        for lesion in lesions
        if plan.folds.of_case[lesion.cases[0]] != TEST and not leaking[lesion.cases].any()
    }
    cases = np.array(list(opinions), int)
    sides, labels, patients = plan.folds.of_case[cases], plan.labels[cases], plan.folds.patients[cases]
    logits = {
        part: np.array([opinion[part][0] for opinion in opinions.values()]).reshape(len(cases), values.shape[1])
        for part, values in logits_of(lesions[0].opinions[0]).items()
        if all(part in opinion for opinion in opinions.values())
    }
    pathology = plan.pathology[cases]

    calibrations, held_out = [], np.zeros_like(logits["model"])
    for fold in range(len(model.folds)):
        others = (sides != fold) | (len(model.folds) == 1)
        # Training drew all classes equally often, so the log frequencies are what its logits lack.
        counts = np.bincount(plan.labels[plan.folds.training(fold)])
        parts = dict.fromkeys(PARTS, Calibrator(1.0, np.log(counts / counts.sum()).tolist()))
        count = len(np.unique(patients[others]))
        if enough := count >= LEAST_PATIENTS:
            parts = {part: start.fitted(logits[part][others], labels[others]) for part, start in parts.items()}
        if MALIGNANCY in logits and len(np.unique(patients[known := others & (pathology >= 0)])) >= LEAST_PATIENTS:
            parts[MALIGNANCY] = Calibrator(1.0, [0.0, 0.0]).fitted(logits[MALIGNANCY][known], pathology[known])
        probabilities = parts["model"](logits["model"])
        held_out[sides == fold] = probabilities[sides == fold]
        least = least_probabilities(probabilities[others], labels[others], patients[others])
        calibrations.append(Calibration(parts, least, count * enough))
    return replace(model, calibrations=calibrations, least=least_probabilities(held_out, labels, patients))
