"""A result in plain words."""

from .audit import Audit
from .earlier import Earlier
from .intervals import Estimate
from .scores import Scores


def result(scores: Scores) -> list[str]:
    auc, advantage, extras = scores.estimates["model"]["auc"], scores.advantage, scores.extras
    if auc.low is None:
        sentences = [
            "The scored cases are too few, or all of one class, to show whether the model tells classes apart."
        ]
    else:
        sentences = [
            f"The model's AUC is {auc}, which is {'better' if auc.low > 0.5 else 'not clearly better'} than chance.",
            f"The network alone is {_against(advantage)} {scores.measured} measurements: "
            f"the difference in AUC is {advantage}.",
        ]
    if "quadratic_kappa" in scores.estimates["model"]:
        sentences.append(f"Its quadratic kappa with the labels is {scores.estimates['model']['quadratic_kappa']}.")
    if "malignancy_auc" in extras:
        sentences.append(f"Against pathology, its AUC for malignancy is {extras['malignancy_auc']}.")
    if prompts := extras.get("prompts_minus_none_auc"):
        effect = {1: "helped", 0: "made no clear difference", -1: "did harm"}[prompts.sign]
        sentences.append(f"Prompts {effect} on this cohort: they change the AUC by {prompts}.")
    return sentences


def cautions(scores: Scores, audit: Audit, earlier: list[Earlier]) -> list[str]:
    """Whatever should temper the result."""
    sentences, count = [], len(scores.labels)
    if leaking := int(scores.leaking.sum()):
        rest = (
            f"Without them the AUC is {scores.without['leaks'][1]['auc']}."
            if leaking < count
            else "No figure here is valid."
        )
        sentences.append(
            f"The supplied split is leaky: {leaking} of the {count} scored cases share a patient or an image with "
            f"training. {rest}"
        )
    if confounders := dict.fromkeys(found.factor for found in audit.associations if found.confounds):
        sentences.append(f"Beware of confounding by {' and '.join(confounders)}: see the audit.")
    if audit.edits:
        before = (
            f" The AUC before that was {earlier[0].metrics['auc']}, on {earlier[0].cases} cases." if earlier else ""
        )
        edited = len({edit.case for edit in audit.edits})
        sentences.append(f"Cases edited, added or excluded after predictions had been shown: {edited}.{before}")
    if (flagged := int(scores.flagged.sum())) > count / 10:
        sentences.append(f"{flagged} of the {count} cases are unlike the training cases.")
    return sentences


def _against(difference: Estimate) -> str:
    return {1: "clearly better than", 0: "not clearly different from", -1: "clearly worse than"}[difference.sign]
