"""The report's tables and figures, by the names of their files."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ..learning.plan import Plan
from . import curves
from .audit import Audit, audit_tables
from .earlier import Earlier
from .intervals import UNDEFINED
from .methods_text import scaling_of
from .metrics import TITLES
from .scores import Scores
from .subgroups import subgroups
from .tables import Table

_MODELS = {
    "model": "Saved model",
    "network": "Network alone",
    "measurements": "Measurements alone",
    "commonest": "Commonest class",
}
EXTRA_TITLES = {
    "malignancy_auc": "AUC for malignancy, against pathology",
    "box_iou": "Overlap of the predicted and the marked box (mean IoU)",
    "prompts_minus_none_auc": "AUC with prompts, less that without",
}
_CLASS_TITLES = {"auc": "AUC", "sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
_CALIBRATION_TITLES = {"calibration_intercept": "Intercept", "calibration_slope": "Slope", "set_coverage": "In the set"}
_CALIBRATED = ("auc", "f1", "balanced_accuracy", "brier", "log_loss")
_WITHOUT = {"leaks": "Without the leaking cases", "flagged": "Without cases unlike the training cases"}


def tables_of(scores: Scores, audit: Audit, earlier: Sequence[Earlier]) -> dict[str, Table]:
    plan, confusion, shown = scores.plan, scores.evaluation.confusion("model").tolist(), _shown(scores)
    metrics = [[TITLES[m], *(scores.estimates[part][m] for part in shown)] for m in scores.estimates["model"]]
    variants = [
        ("As reported", len(scores.labels), scores.estimates["model"]),
        *((_WITHOUT[name], *rest) for name, rest in scores.without.items()),
        *((f"Before the edits: {e.job} with {e.model}, {e.time}", e.cases, e.metrics) for e in earlier),
    ]
    brief = ("auc", "accuracy", "kappa")

    def by_class(titles: Mapping[str, str]) -> Table:
        rows = [
            [name, sum(row), *(figures.get(metric, UNDEFINED) for metric in titles)]
            for (name, figures), row in zip(scores.per_class.items(), confusion, strict=True)
        ]
        return Table(["Label", "Cases", *titles.values()], rows)

    return {
        "metrics": Table(["Metric", *(_MODELS[part] for part in shown)], metrics),
        "extras": Table(["Further figures", "Saved model"], [[EXTRA_TITLES[n], x] for n, x in scores.extras.items()]),
        "sensitivity": Table(
            ["Result", "Cases", *(TITLES[metric] for metric in brief)],
            [[name, cases, *(figures[metric] for metric in brief)] for name, cases, figures in variants],
        ),
        "classes": by_class(_CLASS_TITLES),
        "before-calibration": Table(
            ["Probabilities", *(TITLES[metric] for metric in _CALIBRATED)],
            [
                [name, *(scores.estimates[part][metric] for metric in _CALIBRATED)]
                for part, name in (("model", "As reported"), ("uncalibrated", "Before calibration"))
            ],
        ),
        "calibration": by_class(_CALIBRATION_TITLES),
        "confusion": Table(
            ["Label", *(f"Called {name}" for name in plan.classes)],
            [[name, *row] for name, row in zip(plan.classes, confusion, strict=True)],
        ),
        "subgroups": subgroups(scores),
        "sequences": _sequences(plan),
        **audit_tables(audit),
    }


def figures_of(scores: Scores, losses: Sequence[Sequence[float]]) -> dict[str, tuple[str, bytes]]:
    """Each with its caption."""
    classes, labels = scores.plan.classes, scores.labels
    each = curves.against_the_rest(labels, scores.probabilities["model"], classes)
    figures = {}
    if each:
        models = {_MODELS[p]: (labels == 1, scores.probabilities[p][:, 1]) for p in _shown(scores) if p != "commonest"}
        is_binary = len(classes) == 2
        # With two classes, one's calibration is the mirror image of the other's.
        calibrated = {classes[1]: each[classes[1]]} if is_binary else each
        figures = {
            "roc": (
                f"ROC curves, for {classes[1]}." if is_binary else "ROC curves, for each class against the rest.",
                curves.roc_figure(models if is_binary else each),
            ),
            "precision-recall": ("Precision and recall. Dotted: by chance.", curves.precision_recall_figure(each)),
            "calibration": (
                "Calibration, in groups of equal size. Dotted: ideal.",
                curves.calibration_figure(calibrated),
            ),
            "decision": (
                "Decision curves, for acting on each class. Dotted: acting on every case.",
                curves.decision_figure(each),
            ),
        }
    confusion = curves.confusion_figure(scores.evaluation.confusion("model"), classes)
    figures["confusion"] = "Confusion, in cases. Shaded by the share of each row.", confusion
    if losses:
        figures["losses"] = "Training loss, a line for each fold.", curves.loss_figure(losses)
    return figures


def _shown(scores: Scores) -> list[str]:
    return [part for part in _MODELS if scores.plan.recipe.blend or part != "network"]


def _sequences(plan: Plan) -> Table:
    pairs, rows = [pair for case in plan.cases for pair in case.findings.alignments], []
    for name in plan.prepared.sequences:
        statuses = Counter(pair["status"] for pair in pairs if pair["sequence"] == name)
        alignment = ", ".join(f"{count} {status}" for status, count in statuses.most_common()) or "not moved"
        rows.append(
            [name, sum(name in case.findings.statistics for case in plan.cases), scaling_of(plan, name), alignment]
        )
    return Table(["Sequence", "Cases", "Scaled", "Alignment"], rows)
