"""Runs on the same cases side by side, with paired intervals. Needs no torch."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError, listing
from ..files import write_bytes, write_json
from ..learning.plan import scale_steps
from ..learning.runs import COMPARISON, METRICS, REPORT
from ..study.results import PREDICTIONS
from ..study.worklist import rows_in
from .curves import difference_figure, roc_figure
from .intervals import Estimate
from .metrics import TITLES, Evaluation, weighted_metrics
from .pages import write_page
from .tables import FOLDS, Table, write_tables

_BRIEF = ("auc", "f1", "kappa", "quadratic_kappa", "accuracy", "brier")


@dataclass(frozen=True)
class Comparison:
    folder: Path
    cases: int
    metrics: dict[str, dict[str, Estimate]]
    """By run."""
    differences: dict[str, dict[str, Estimate]]
    """Each other run, less the first."""
    chosen_auc: Estimate | None
    """Of taking, for each fold, the run that did best on the other folds."""
    verdict: str

    @property
    def report(self) -> Path:
        return self.folder / REPORT


@dataclass(frozen=True)
class _Results:
    title: str
    rows: dict[str, dict[str, str]]
    """By case: the cells of predictions.csv and folds.csv."""
    classes: list[str]

    @classmethod
    def read(cls, folder: Path) -> "_Results":
        if not (folder / METRICS).is_file() or not (predictions := rows_in(folder / PREDICTIONS)):
            raise InputError(f"{folder} holds no results.", "Give a folder that `train` or `evaluate` finished.")
        metrics, folds = json.loads((folder / METRICS).read_bytes()), {r["case"]: r for r in rows_in(folder / FOLDS)}
        rows = {row["case"]: folds.get(row["case"], {}) | row for row in predictions}
        counted = {case: row for case, row in rows.items() if row.get("counted") != "0"}
        return cls(metrics["about"].get("title", ""), counted, list(metrics["classes"]))


def write_comparison(folder: Path, runs: Mapping[str, Path]) -> Comparison:
    """The first run is the one that the others are set against."""
    results = {name: _Results.read(path) for name, path in runs.items()}
    (reference, first), *_ = results.items()
    cases, classes = _common_cases(results), first.classes
    rows = {name: [result.rows[case] for case in cases] for name, result in results.items()}
    labels = np.array([classes.index(row["label"]) for row in rows[reference]])
    patients = np.array([row.get("group", row["patient"]) for row in rows[reference]])
    probabilities = {n: np.array([[float(row[f"p_{c}"]) for c in classes] for row in own]) for n, own in rows.items()}
    evaluation = Evaluation(labels, probabilities, patients, scale_steps(classes))
    metrics = {name: evaluation.estimates(name) for name in runs}
    differences = {
        name: {metric: evaluation.difference(metric, name, reference) for metric in metrics[name]}
        for name in list(runs)[1:]
    }
    chosen = _chosen_on_other_folds(
        labels, probabilities, patients, {tuple(r["fold"] for r in own) for own in rows.values()}
    )
    said, warned = _verdict(reference, metrics, differences), []
    if dropped := len({case for result in results.values() for case in result.rows}) - len(cases):
        warned.append(f"Cases that not every run scored were left out: {dropped}.")
    if leaky := [name for name, own in rows.items() if any(row.get("leaking") == "1" for row in own)]:
        warned.append(f"A supplied split leaks in {listing(leaky)}, which favours models that memorise.")
    comparison = Comparison(folder, len(cases), metrics, differences, chosen, " ".join(said + warned))

    brief = [metric for metric in _BRIEF if metric in metrics[reference]]
    tables = {
        name: Table(
            ["Run", *(TITLES[m] for m in brief)], [[run, *(own[m] for m in brief)] for run, own in by_run.items()]
        )
        for name, by_run in (("metrics", metrics), ("differences", differences))
    }
    tables["runs"] = Table(["Run", "Model", "Cases scored"], [[n, r.title, len(r.rows)] for n, r in results.items()])
    figures = {"differences": difference_figure({n: d["auc"] for n, d in differences.items()}, "Difference in AUC")}
    if len(classes) == len(set(labels)) == 2:
        figures["roc"] = roc_figure({name: (labels == 1, values[:, 1]) for name, values in probabilities.items()})
    write_json(
        folder / COMPARISON,
        {"format": 1, "reference": reference} | {k: v for k, v in asdict(comparison).items() if k != "folder"},
    )
    write_tables(folder / "tables", tables)
    for name, image in figures.items():
        write_bytes(folder / "figures" / f"{name}.svg", image)
    write_page(
        comparison.report,
        "comparison.html",
        title=f"{len(runs)} runs on the same {len(cases)} cases",
        result=said,
        cautions=warned,
        reference=reference,
        chosen=chosen,
        tables=tables,
        figures=figures,
    )
    return comparison


def _common_cases(results: Mapping[str, _Results]) -> list[str]:
    (reference, first), *others = results.items()
    cases = [case for case in first.rows if all(case in other.rows for _, other in others)]
    if len(cases) < 2:
        raise InputError("These runs did not score the same cases.", "Compare runs of one study, with the same split.")
    for name, other in others:
        if set(other.classes) != set(first.classes):
            raise InputError(f"{name} and {reference} have different classes.", "Compare runs with the same labels.")
        if differing := [case for case in cases if other.rows[case]["label"] != first.rows[case]["label"]]:
            raise InputError(
                f"{name} and {reference} give different labels to {listing(differing)}.",
                "Train both on the study as it is now.",
            )
    return cases


def _chosen_on_other_folds(
    labels: np.ndarray, probabilities: Mapping[str, np.ndarray], patients: np.ndarray, partitions: set[tuple[str, ...]]
) -> Estimate | None:
    """None unless all runs cross-validated on the same folds."""
    folds = np.array(next(iter(partitions)))
    if len(partitions) > 1 or len(set(folds)) < 2:
        return None
    picked = np.zeros_like(next(iter(probabilities.values())))
    for own in (folds == fold for fold in set(folds)):
        once = np.ones((1, (~own).sum()))
        best = max(probabilities.values(), key=lambda p: weighted_metrics(labels[~own], p[~own], once)["auc"][0])
        picked[own] = best[own]
    return Evaluation(labels, {"": picked}, patients).estimates("")["auc"]


def _verdict(
    reference: str, metrics: Mapping[str, Mapping[str, Estimate]], differences: Mapping[str, Mapping[str, Estimate]]
) -> list[str]:
    sentences = [f"The AUC of '{reference}' is {metrics[reference]['auc']}."]
    for sign, words in ((1, "Clearly better"), (-1, "Clearly worse"), (0, "Not clearly different")):
        if named := [f"'{name}', by {own['auc']}" for name, own in differences.items() if own["auc"].sign == sign]:
            sentences.append(f"{words}: {'; '.join(named)}.")
    return sentences
