"""The results of a run or an outside test: predictions.csv, metrics.json and one self-contained page."""

from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Problem
from ..files import write_bytes, write_json
from ..learning.answers import Answer
from ..learning.ensemble import Ensemble
from ..learning.plan import Plan
from ..learning.runs import METRICS, REPORT, read_losses
from ..progress import Listener
from ..study.folds import TEST
from ..study.store import write_problems
from .audit import Audit
from .checklists import checklists
from .earlier import Earlier, earlier_results, showing_of
from .examples import look_closely
from .flow import flow_of
from .intervals import Estimate
from .methods_text import calibration_text, changed_settings, methods_paragraphs, settings_of, versions
from .model_card import write_model_card
from .pages import write_page
from .report_tables import figures_of, tables_of
from .scores import Scores
from .subgroups import LEAST_PATIENTS
from .tables import Table, write_predictions, write_tables
from .verdict import cautions, result

_SECTIONS = ("Results", "Calibration", "Audit", "Cases", "Subgroups", "Maps", "Methods", "Settings", "Checklists")


@dataclass(frozen=True)
class Run:
    """A finished run or outside test. Metrics are by name: `auc`, `f1`, `kappa`, `accuracy` and more."""

    folder: Path
    recipe: str
    metrics: dict[str, Estimate]
    network: dict[str, Estimate]
    measurements: dict[str, Estimate]
    verdict: str
    problems: list[Problem]
    model: Path
    calibration: dict[str, Estimate]
    audit: Audit

    @property
    def report(self) -> Path:
        return self.folder / REPORT


def write_results(
    folder: Path,
    plan: Plan,
    ensemble: Ensemble[Any],
    answers: Mapping[int, Answer],
    audit: Audit,
    listener: Listener,
    external: bool = False,
) -> Run:
    model, source = ensemble.model, plan.prepared.source
    scores = Scores(plan, model, answers)
    earlier = earlier_results(audit.history, source.states) if source else []
    said, warned = result(scores), cautions(scores, audit, earlier)
    if external and any((showing.job, showing.model) == ("train", model.identity) for showing in audit.history):
        warned.append("The model was developed on this very study, so these figures are not external.")
    run = Run(
        folder,
        plan.recipe.name,
        scores.estimates["model"] | scores.extras,
        scores.estimates["network"],
        scores.estimates["measurements"],
        " ".join(said + warned),
        [*plan.prepared.problems, *plan.left_out, *plan.folds.problems],
        model.folder,
        scores.calibration,
        audit,
    )
    changes = changed_settings(plan.recipe)
    title = f"{model.title} ({changes})" if changes else model.title
    facts = _facts(scores, external) | {"title": title, "model": model.identity, "verdict": run.verdict}
    examples, map_check = look_closely(scores, ensemble, listener)

    _record(scores, "evaluate" if external else "train", title)
    write_predictions(folder, plan, answers, scores.counted)
    write_problems(folder, run.problems)
    write_json(folder / METRICS, _metrics(run, scores, earlier) | {"map_check": asdict(map_check), "about": facts})

    losses = [] if external else read_losses(folder)
    flow, methods, tables = (
        flow_of(plan),
        methods_paragraphs(scores, external, losses),
        tables_of(scores, audit, earlier),
    )
    sections = [name for name in _SECTIONS if name != "Subgroups" or tables["subgroups"].rows]
    tables["checklists"] = checklists(sections, external)
    write_tables(folder / "tables", tables | {"exclusions": flow.table, "partitions": flow.partitions})
    figures = figures_of(scores, losses)
    for name, (_, image) in figures.items():
        write_bytes(folder / "figures" / f"{name}.svg", image)
    for example in examples:
        write_bytes(folder / "figures" / f"{example.name}.png", example.picture)
    if not external:
        write_model_card(scores, audit, run.verdict, methods)
    remarks = [[p.case, p.effect, p.problem] for p in plan.prepared.problems if p.effect != "set aside"]
    write_page(
        run.report,
        "report.html",
        title=f"Outside test of {title}" if external else title,
        external=external,
        result=said,
        cautions=warned,
        facts=facts,
        plan=plan,
        model=model,
        scores=scores,
        audit=audit,
        flow=flow,
        sections=sections,
        tables=tables,
        figures=figures,
        examples=examples,
        map_check=map_check,
        remarks=Table(["Case", "Effect", "Problem"], remarks),
        other_models=len({showing.model for showing in audit.history if showing.metrics} - {model.identity}),
        trust=[yardstick.trust for yardstick in model.measurements],
        calibration_text=calibration_text(model),
        least_patients=LEAST_PATIENTS,
        methods=methods,
        settings=settings_of(plan.recipe) | {"seed": model.seed},
        versions=versions(),
        compute=ensemble.compute,
    )
    return run


def _facts(scores: Scores, external: bool) -> dict[str, object]:
    plan = scores.plan
    internal = "held-out split" if (plan.folds.of_case == TEST).any() else "cross-validation"
    return {
        "scored_on": "outside study" if external else internal,
        "cases": len(scores.labels),
        "patients": len(np.unique(scores.patients)),
        "patients_given": all(case.patient for case in plan.cases),
        "leaky": bool(scores.leaking.any()),
        "flagged": int(scores.flagged.sum()),
        "blended": plan.recipe.blend,
    }


def _metrics(run: Run, scores: Scores, earlier: list[Earlier]) -> dict[str, object]:
    return {
        **_plain(run.metrics | run.calibration),
        **{part: _plain(scores.estimates[part]) for part in ("network", "measurements", "commonest", "uncalibrated")},
        "network_minus_measurements_auc": asdict(scores.advantage),
        "classes": {name: _plain(values) for name, values in scores.per_class.items()},
        **{f"without_{name}": {"cases": cases, **_plain(rest)} for name, (cases, rest) in scores.without.items()},
        "before_edits": [*map(asdict, earlier)],
        "audit": [{"kind": finding.kind, "finding": finding.text} for finding in run.audit.findings],
    }


def _record(scores: Scores, job: str, title: str) -> None:
    plan = scores.plan
    if source := plan.prepared.source:
        shown = {plan.cases[index].id: answer for index, answer in zip(scores.counted, scores.answers, strict=True)}
        metrics = {name: list(astuple(estimate)) for name, estimate in scores.estimates["model"].items()}
        showing_of(job, title, scores.model, source.states, shown, metrics).record(source.study)


def _plain(estimates: dict[str, Estimate]) -> dict[str, dict[str, float | None]]:
    return {name: asdict(estimate) for name, estimate in estimates.items()}
