"""A run's results: predictions.csv, metrics.json and one self-contained page."""

import base64
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np

from ..errors import Problem
from ..files import write_bytes, write_json
from ..imaging.scaling import describe_rule
from ..learning.answers import Answer
from ..learning.ensemble import Ensemble
from ..learning.plan import Plan, scale_steps, scoring_folds
from ..learning.runs import METRICS, MODEL, REPORT, read_losses
from ..study.folds import TEST
from ..study.store import write_problems
from .metrics import RESAMPLES, Estimate, Evaluation
from .pictures import case_picture, loss_figure, roc_figure
from .tables import write_predictions

_TITLES = {"model": "Saved model", "network": "Network alone", "measurements": "Measurements alone"}
_METRIC_TITLES = {
    "auc": "AUC",
    "f1": "Macro F1",
    "kappa": "Cohen's kappa",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "log_loss": "Log loss",
}


@dataclass(frozen=True)
class Run:
    """A finished run. Metrics are by name: `auc`, `f1`, `kappa`, `accuracy` and more."""

    folder: Path
    recipe: str
    metrics: dict[str, Estimate]
    network: dict[str, Estimate]
    measurements: dict[str, Estimate]
    verdict: str
    problems: list[Problem]

    @property
    def model(self) -> Path:
        return self.folder / MODEL

    @property
    def report(self) -> Path:
        return self.folder / REPORT


def write_results(folder: Path, plan: Plan, ensemble: Ensemble, answers: Sequence[Answer]) -> Run:
    scored = plan.folds.scored
    labels, patients = plan.labels[scored], plan.folds.patients[scored]
    probabilities = {part: np.array([getattr(answer, part) for answer in answers]) for part in _TITLES}
    called = {part: np.array([answer.called(part) for answer in answers]) for part in _TITLES}
    evaluation = Evaluation(labels, probabilities, patients, called, scale_steps(plan.classes))
    estimates = {part: evaluation.estimates(part) for part in _TITLES}
    advantage = evaluation.difference("auc", "network", "measurements")
    problems = [*plan.prepared.problems, *plan.left_out, *plan.folds.problems]
    verdict = _verdict(estimates["model"]["auc"], advantage)
    if plan.folds.leaking.any():
        verdict = f"The supplied split leaks: see the problems. {verdict}"
    run = Run(
        folder,
        plan.recipe.name,
        estimates["model"],
        estimates["network"],
        estimates["measurements"],
        verdict,
        problems,
    )

    write_predictions(folder, plan, answers)
    write_problems(folder, problems)
    per_class = dict(zip(plan.classes, evaluation.per_class("model"), strict=True))
    facts = {
        "scored_on": "held-out split" if (plan.folds.of_case == TEST).any() else "cross-validation",
        "cases": len(scored),
        "patients": len(np.unique(patients)),
        "patients_given": sum(bool(case.patient) for case in plan.cases) == len(plan.cases),
        "leaky": bool(plan.folds.leaking.any()),
        "blended": plan.recipe.blend,
        "verdict": verdict,
    }
    write_json(
        folder / METRICS,
        {
            **_plain(run.metrics),
            "network": _plain(run.network),
            "measurements": _plain(run.measurements),
            "network_minus_measurements_auc": asdict(advantage),
            "classes": {name: _plain(values) for name, values in per_class.items()},
            "about": facts,
        },
    )
    shown = [part for part in _TITLES if plan.recipe.blend or part != "network"]
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        run=run,
        plan=plan,
        facts=facts,
        compute=ensemble.compute,
        resamples=RESAMPLES,
        metric_titles=_METRIC_TITLES,
        estimates={_TITLES[part]: estimates[part] for part in shown},
        per_class=per_class,
        confusion=evaluation.confusion("model").tolist(),
        trust=[model.trust for model in ensemble.model.measurements],
        sequences=_sequence_rows(plan),
        settings=asdict(plan.recipe.network) | asdict(plan.recipe.schedule),
        roc=_embedded(
            roc_figure(labels, {_TITLES[part]: probabilities[part] for part in shown}, plan.classes),
            "svg+xml",
        ),
        losses=_embedded(loss_figure(read_losses(folder)), "svg+xml"),
        examples=_examples(plan, ensemble, probabilities["model"]),
    )
    write_bytes(run.report, page.encode())
    return run


def _verdict(auc: Estimate, advantage: Estimate) -> str:
    if auc.low is None or advantage.low is None or advantage.high is None:
        return "The scored cases are all of one class, so they cannot show whether the model tells classes apart."
    chance = "better than chance" if auc.low > 0.5 else "not clearly better than chance"
    against = (
        "clearly better than"
        if advantage.low > 0
        else "clearly worse than"
        if advantage.high < 0
        else "not clearly different from"
    )
    return (
        f"The model's AUC is {auc}, which is {chance}. The network alone is {against} "
        f"size and intensity measurements: the difference in AUC is {advantage}."
    )


def _sequence_rows(plan: Plan) -> list[dict[str, object]]:
    pairs = [pair for case in plan.cases for pair in case.findings.alignments]
    return [
        {
            "name": name,
            "cases": sum(name in case.findings.statistics for case in plan.cases),
            "scaling": "0 to 1 in each crop" if plan.recipe.as_published else describe_rule(rule),
            "alignment": Counter(pair["status"] for pair in pairs if pair["sequence"] == name).most_common(),
        }
        for name, rule in plan.prepared.scaling.items()
    ]


def _examples(plan: Plan, ensemble: Ensemble, probabilities: np.ndarray) -> list[dict[str, str]]:
    """The cases whose true class got the most and the least probability."""
    scored = plan.folds.scored
    own = probabilities[np.arange(len(scored)), plan.labels[scored]]
    examples = []
    for caption, at in (
        ("The case that fits its label best", own.argmax()),
        ("The case that fits its label worst", own.argmin()),
    ):
        case, predicted = plan.cases[scored[at]], int(probabilities[at].argmax())
        maps = ensemble.maps(ensemble.inputs(plan.prepared, case), scoring_folds(plan, scored[at]))
        called = f"{plan.classes[predicted]} ({probabilities[at].max():.0%})"
        title = f"{case.id}, labelled {case.label}\nevidence for {called}"
        picture = case_picture(plan.prepared, case, maps, predicted, title)
        examples.append({"caption": caption, "picture": _embedded(picture, "png")})
    return examples


def _plain(estimates: dict[str, Estimate]) -> dict[str, dict[str, float | None]]:
    return {name: asdict(estimate) for name, estimate in estimates.items()}


def _embedded(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
