"""Whether unusual cases are flagged, and whether the maps pass their two checks.

python -m benchmarks.checks STUDY RUN [MODEL]

RUN is trained with `quick`.
"""

import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.stats import spearmanr

import TumorTransformerLib as library
from TumorTransformerLib.evaluation.map_checks import MapCheck, randomise, removal_falls
from TumorTransformerLib.imaging.appearance import appearance
from TumorTransformerLib.learning.plan import make_plan, scoring_folds
from TumorTransformerLib.models.novelty import Novelty, describe

CASES = 24
SHIFT = 0.11  # of the crop's width


def flags(plan):
    """Each case is judged by a model of the other folds' cases."""
    names, values = plan.prepared.sequences, describe(plan.cases, plan.prepared.sequences)
    judges = [Novelty.fit(values[plan.folds.training(fold)]) for fold in range(len(plan.folds.names))]
    complete = [index for index in plan.folds.scored if not plan.prepared.missing(plan.cases[index])]

    def report(title, indices, change):
        flagged = [bool(judges[scoring_folds(plan, i)[0]].objection(change(i), names)) for i in indices]
        print(f"Flagged, {title}: {sum(flagged)} of {len(flagged)}")

    def shifted(index):
        case, crops = plan.cases[index], plan.prepared.arrays(plan.cases[index]).astype(np.float32)
        crops[-2] = np.roll(crops[-2], round(SHIFT * crops.shape[-1]), (1, 2))
        findings = replace(case.findings, appearance=appearance(dict(zip(names, crops, strict=False))))
        return describe([replace(case, findings=findings)], names)[0]

    report("as they are", plan.folds.scored, values.__getitem__)
    for first, second in combinations(range(len(names)), 2):
        order = [{first: second, second: first}.get(at, at) for at in range(len(names))]
        report(f"{names[first]} and {names[second]} swapped", complete, lambda index, order=order: values[index, order])
    if len(names) > 1:
        report(f"{names[-1]} shifted by {SHIFT:.0%} of the crop along both axes", complete, shifted)


def map_checks(plan, model):
    trained, shuffled = (library.load_model(model).ensemble for _ in range(2))
    for fold in range(len(plan.folds.names)):
        randomise(shuffled, fold)
    chosen, falls, correlations = np.random.default_rng(0).permutation(plan.folds.scored)[:CASES], [], []
    for index in chosen:
        inputs, folds = trained.inputs(plan.prepared, plan.cases[index]), scoring_folds(plan, index)
        maps, before = trained.maps(inputs, folds), trained.answer(inputs, folds).raw_network
        falls.append(removal_falls(trained, inputs, folds, maps, before, index))
        pair = (each.evidence[before.argmax()].ravel()[::7] for each in (maps, shuffled.maps(inputs, folds)))
        correlations.append(spearmanr(*pair).statistic)
    check = MapCheck.of(falls, plan.folds.patients[chosen])
    print(f"Fall in probability, {check.cases} cases: strongest {check.strongest}, random {check.random}")
    print(f"Rank correlation with the map of shuffled weights: median {np.nanmedian(correlations):.2f}")


if __name__ == "__main__":
    study, folder, method = [*sys.argv[1:], "radioformer"][:3]
    run = library.train(study, folder, model=method, recipe="quick")
    saved = library.load_model(run.model).ensemble.model
    used = make_plan(library.prepare(study, model=method, recipe="quick"), saved.recipe, len(saved.folds), 0)
    flags(used)
    map_checks(used, run.model)
