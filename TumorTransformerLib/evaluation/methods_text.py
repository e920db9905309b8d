"""The methods paragraph, from what really ran."""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from platform import python_version
from typing import Any

import numpy as np

from ..imaging.scaling import describe_rule
from ..learning.calibration import COVERAGE
from ..learning.names import MODEL_TITLES
from ..learning.plan import Plan
from ..learning.recipes import Recipe, recipe_named
from ..learning.saved import SavedModel
from ..study.folds import TEST
from .intervals import RESAMPLES
from .scores import Scores

_PACKAGES = ("tumor-transformer", "torch", "timm", "numpy", "scipy", "scikit-learn", "SimpleITK")
_STATISTICS = (
    f"95% intervals come from {RESAMPLES:,} bootstrap resamples of patients: Wilson intervals at the effective sample "
    "size for figures between 0 and 1, logarithmic ones for losses, and percentile intervals for kappas and paired "
    "differences. AUC, average precision and F1 are means over the classes, each against the rest."
)
_STARTS = {
    "mae": "Its encoder was pretrained as a masked autoencoder, without the cases that the fold held out",
    "imagenet": "Its encoder began with ImageNet weights",
    "none": "It began with random weights",
}


def versions() -> dict[str, str]:
    found = {"Python": python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def settings_of(recipe: Recipe[Any]) -> dict[str, object]:
    return asdict(recipe.network) | asdict(recipe.schedule) | {"blend": recipe.blend}


def changed_settings(recipe: Recipe[Any]) -> str:
    usual = settings_of(recipe_named(recipe.model, recipe.name))
    return ", ".join(f"{name}={value}" for name, value in settings_of(recipe).items() if usual[name] != value)


def methods_paragraphs(scores: Scores, external: bool, losses: list[list[float]]) -> list[str]:
    plan, model = scores.plan, scores.model
    learned = [_network(model), *([] if external else [_training(plan, losses)]), _output(model, scores.measured)]
    return [_data(plan), " ".join(learned), f"{_testing(scores, external)} {_STATISTICS}"]


def _data(plan: Plan) -> str:
    crops, patients = plan.prepared.settings, len(set(plan.folds.patients.tolist()))
    counts = ", ".join(
        f"{name}: {n}"
        for name, n in zip(plan.classes, np.bincount(plan.labels, minlength=len(plan.classes)), strict=True)
    )
    text = [f"The analysis included {len(plan.cases)} cases of {patients} patients ({counts})."]
    if not all(case.patient for case in plan.cases):
        text.append("A case without a patient identifier was taken as a patient of its own.")
    if statuses := Counter(pair["status"] for case in plan.cases for pair in case.findings.alignments):
        outcomes = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        text.append(f"Sequences were aligned rigidly to each case's reference (pairs: {outcomes}).")
    marks = " or ".join(sorted({case.mark for case in plan.cases} - {"", "nothing"})) or "mark"
    region = "Whole images" if crops.whole_volume else f"Crops around each lesion's {marks}"
    size = " x ".join(str(side) for side in crops.shape if side > 1)
    text.append(f"{region} were resampled to {size} {'voxels' if crops.shape[0] > 1 else 'pixels'}.")
    rules = "; ".join(f"{name}: {scaling_of(plan, name)}" for name in plan.prepared.sequences)
    text.append(f"Intensities were scaled ({rules}).")
    if lacking := sum(bool(plan.prepared.missing(case)) for case in plan.cases):
        text.append(f"Cases that lacked a sequence ({lacking}) were read from the others.")
    if plan.prepared.has_views and any(case.lesion for case in plan.cases):
        text.append("The logits of a lesion's views were averaged, and it counted once.")
    return " ".join(text)


def scaling_of(plan: Plan, sequence: str) -> str:
    if plan.prepared.settings.layout == "picture":
        return "grey levels from 0 to 1"
    return "0 to 1 in each crop" if plan.recipe.as_published else describe_rule(plan.prepared.scaling[sequence])


def _network(model: SavedModel) -> str:
    recipe, network = model.recipe, vars(model.recipe.network)
    changed = f", changed by {changes}" if (changes := changed_settings(recipe)) else ""
    tool = " ".join(filter(None, ["TumorTransformer", versions().get("tumor-transformer")]))
    text = f"The model was {MODEL_TITLES[recipe.model]}, in the {recipe.name} recipe of {tool}{changed}."
    if "pretraining" in network:
        return f"{text} {_STARTS[network['pretraining']]}."
    kept = "kept frozen" if network.get("frozen") or network.get("second_look") else "trained further"
    return f"{text} Its encoder began with the public weights {network['encoder']}, and was {kept}."


def _training(plan: Plan, losses: list[list[float]]) -> str:
    schedule, epochs = plan.recipe.schedule, sorted(set(map(len, losses)))
    learning = np.array([plan.recipe.layout != "picture" or case.findings.box is not None for case in plan.cases])
    span = " to ".join(map(str, dict.fromkeys(epochs[:1] + epochs[-1:]))) or "an unrecorded number of"
    unmarked = f" Cases without a mask or box ({(~learning).sum()}) were not trained on." * (not learning.all())
    return (
        f"It was trained with AdamW for {span} epochs (batches of {schedule.batch_size}, peak learning rate "
        f"{schedule.learning_rate:g}, seed {plan.seed}), drawing all classes equally often.{unmarked} The last "
        "epoch's weights were kept, so no held-out case chose a checkpoint."
    )


def _output(model: SavedModel, measured: str) -> str:
    text = []
    if model.recipe.blend:
        text.append(
            f"Its logits were blended with those of a logistic regression on {measured} percentiles, at a "
            "weight chosen by cross-validation within the training patients."
        )
    return " ".join([*text, calibration_text(model), "The likeliest class was called; no threshold was tuned."])


def calibration_text(model: SavedModel) -> str:
    if not model.calibrations:
        return "Probabilities were not calibrated, and treat all classes as equally common."
    source = "the validation split" if len(model.folds) == 1 else "the other folds' held-out cases"
    fitted = sum(calibration.patients > 0 for calibration in model.calibrations)
    shifted = "only shifted to the training cases' class frequencies, since too few patients were held out to fit more"
    text = f"Probabilities were calibrated, by a scale and class offsets fitted on {source}"
    if fitted < len(model.folds):
        text = f"{text}; in some folds they were {shifted}" if fitted else f"Probabilities were {shifted}"
    return f"{text}. Conformal prediction within each class gave sets with a nominal coverage of {COVERAGE:.0%}."


def _testing(scores: Scores, external: bool) -> str:
    plan, count = scores.plan, len(scores.model.folds)
    scorer = "the one model" if count == 1 else f"the mean of the {count} fold models"
    if external:
        return (
            f"The saved model was tested unchanged on this study, as {scorer}. Patients that it had learned from "
            "were recognised by their images, and left out."
        )
    supplied = "as supplied" if any(case.fold for case in plan.cases) else "stratified by class"
    text = f"Performance was estimated by {count}-fold cross-validation, {supplied}, pooling the held-out cases."
    if (plan.folds.of_case == TEST).any():
        split = plan.cases[plan.folds.scored[0]].split
        text = f"The supplied {split} split ({len(plan.folds.scored)} cases) was scored by {scorer}."
    if scores.leaking.any():
        return f"{text} The supplied partition was not disjoint, so results are also given without the leaking cases."
    return f"{text} No scored patient or image was among the training cases of a model that scored it."
