"""The scored cases that are looked at closely: pictures of the best and the worst, and a check of the maps."""

from dataclasses import dataclass

import numpy as np

from ..learning.ensemble import Ensemble
from ..learning.plan import scoring_folds
from ..progress import Listener, Stage
from .map_checks import MapCheck, removal_falls
from .pictures import case_picture
from .scores import Scores

# A map costs as much as scoring several cases, so only a few are checked, to keep this a small part of a run.
_CASES_FOR_EACH_CHECKED, _MOST_CHECKED = 14, 40
_CASES_FOR_SECOND_PICTURES = 100


@dataclass(frozen=True)
class Example:
    name: str
    caption: str
    picture: bytes


def look_closely(scores: Scores, ensemble: Ensemble, listener: Listener) -> tuple[list[Example], MapCheck]:
    """The maps are checked on the pictured cases, and on others drawn at random."""
    plan, count = scores.plan, len(scores.labels)
    worst_first = np.argsort(scores.probabilities["model"][np.arange(count), scores.labels], kind="stable").tolist()
    pictured = {}
    for rank in range(1 + (count >= _CASES_FOR_SECOND_PICTURES)):
        for end, at in (("best", worst_first[-1 - rank]), ("worst", worst_first[rank])):
            pictured[at] = f"{end}-{rank + 1}", f"The case that fits its label {'second ' * rank}{end}"
    checked = np.clip(round(count / _CASES_FOR_EACH_CHECKED), len(pictured), _MOST_CHECKED)
    chosen = list(dict.fromkeys([*pictured, *np.random.default_rng(0).permutation(count).tolist()]))[:checked]
    stage, examples, falls = Stage(listener, "Checking maps", len(chosen)), [], []
    for at in chosen:
        case, answer, folds = (
            plan.cases[scores.counted[at]],
            scores.answers[at],
            scoring_folds(plan, scores.counted[at]),
        )
        inputs = ensemble.inputs(plan.prepared, case)
        maps = ensemble.maps(inputs, folds)
        # A lesion's answer also rests on its other views.
        alone = ensemble.answer(inputs, folds) if plan.prepared.has_views and case.lesion else answer
        falls.append(removal_falls(ensemble, inputs, folds, maps, alone.raw_network, seed=at))
        if at in pictured:
            heading = f"{case.id}, labelled {case.label}"
            examples.append(
                Example(*pictured[at], case_picture(plan.prepared, case, maps, plan.classes, answer, heading))
            )
        stage.advance()
    return examples, MapCheck.of(falls, scores.patients[chosen])
