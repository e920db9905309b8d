"""Synthetic prepared cases, plans and opinions, for testing what follows from them without scans or training."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from TumorTransformerLib.imaging.crop_geometry import CropSettings
from TumorTransformerLib.imaging.geometry import AXIAL, Grid
from TumorTransformerLib.learning.answers import Opinion, views_of
from TumorTransformerLib.learning.plan import make_plan, scoring_folds
from TumorTransformerLib.learning.recipes import recipe_named
from TumorTransformerLib.learning.saved import SavedModel
from TumorTransformerLib.learning.scoring import Lesion, answers_for, calibrated
from TumorTransformerLib.study.folds import TRAIN
from TumorTransformerLib.study.prepared import Findings, Prepared, PreparedCase, Source


def case(name, label, patient="", image=None, split="", fold="", voxel_mm=1.5, sequences=("T1", "T2"), **more):
    scan, crop = (Grid.centred((0, 0, 0), AXIAL, voxel_mm, side).to_json() for side in (40, 8))
    known = {sequence: [0.0] * 8 for sequence in sequences}
    looks = {sequence: [0.0] * 10 for sequence in sequences}
    findings = Findings(crop, scan, None, known, [image or name], [], [], more.pop("box", None), [], looks)
    return replace(PreparedCase(name, patient, label, split, fold, name, "", findings, mark="mask"), **more)


def cohort(count=12):
    return [case(f"c{number:03}", "ab"[number % 2]) for number in range(count)]


def plan_of(cases, folds=3, model="radioformer", columns=None):
    settings = CropSettings(layout="picture" if model == "birads" else "window")
    source = Source(Path("nowhere"), {each.id: (columns or {}).get(each.id, {}) for each in cases}, {})
    prepared = Prepared(Path("nowhere"), settings, {"T1": "tissue", "T2": "tissue"}, cases, [], source=source)
    return make_plan(prepared, recipe_named(model, "quick"), folds, 0)


def answered(plan, logits, extras=lambda index: {}):
    """The calibrated model and its answers, had every fold given these logits."""
    model = SavedModel(Path(), plan.recipe, plan.classes, {}, plan.prepared.settings, plan.folds.names, [], "", {})
    held_out = np.flatnonzero(plan.folds.of_case != TRAIN).tolist()
    folds = [scoring_folds(plan, index) for index in held_out]
    opinions = [Opinion(f, np.tile(logits[i], (len(f), 3, 1)), extras(i)) for i, f in zip(held_out, folds, strict=True)]
    lesions = [
        Lesion([held_out[view] for view in views], [opinions[view] for view in views])
        for views in views_of(model, [plan.cases[index] for index in held_out], folds)
    ]
    model = calibrated(plan, model, lesions)
    return model, answers_for(plan, model, lesions)
