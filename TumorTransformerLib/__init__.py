"""From multi-sequence scans and a spreadsheet to a cross-validated lesion classifier. For research only.

Names load on first use, so importing this package costs nothing and needs no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .errors import InputError as InputError
    from .errors import Problem as Problem
    from .evaluation.audit import Audit as Audit
    from .evaluation.comparison import Comparison as Comparison
    from .evaluation.metrics import Estimate as Estimate
    from .evaluation.report import Run as Run
    from .export.submission import write_submission as write_submission
    from .jobs.ablating import ablate as ablate
    from .jobs.auditing import audit as audit
    from .jobs.collecting import Merged as Merged
    from .jobs.collecting import ReadingReport as ReadingReport
    from .jobs.collecting import agreed_study as agreed_study
    from .jobs.collecting import merge_answers as merge_answers
    from .jobs.collecting import reading_report as reading_report
    from .jobs.comparing import compare as compare
    from .jobs.demonstration import Demo as Demo
    from .jobs.demonstration import demo as demo
    from .jobs.diagnosing import Diagnosis as Diagnosis
    from .jobs.diagnosing import doctor as doctor
    from .jobs.estimating import Duration as Duration
    from .jobs.estimating import estimate as estimate
    from .jobs.evaluating import evaluate as evaluate
    from .jobs.gathering import gather_weights as gather_weights
    from .jobs.gathering import install_weights as install_weights
    from .jobs.importing import import_again as import_again
    from .jobs.importing import import_study as import_study
    from .jobs.importing import overview as overview
    from .jobs.planning import plan_annotation as plan_annotation
    from .jobs.planning import plan_reader_study as plan_reader_study
    from .jobs.predicting import Model as Model
    from .jobs.predicting import Predictions as Predictions
    from .jobs.predicting import load_model as load_model
    from .jobs.predicting import predict as predict
    from .jobs.preparing import prepare as prepare
    from .jobs.preparing import review as review
    from .jobs.registering import Registration as Registration
    from .jobs.registering import register as register
    from .jobs.repeating import Repeats as Repeats
    from .jobs.repeating import repeat as repeat
    from .jobs.together import train_together as train_together
    from .jobs.training import train as train
    from .progress import Step as Step
    from .reading.ratings import Agreement as Agreement
    from .reading.ratings import agreement as agreement
    from .reading.rounds import Round as Round
    from .reading.rules import birads_category as birads_category
    from .study.prepared import Prepared as Prepared
    from .study.store import Study as Study

_EXPORTS = {
    "errors": ("InputError", "Problem"),
    "evaluation.metrics": ("Estimate",),
    "evaluation.report": ("Run",),
    "jobs.demonstration": ("Demo", "demo"),
    "jobs.diagnosing": ("Diagnosis", "doctor"),
    "jobs.gathering": ("gather_weights", "install_weights"),
    "jobs.estimating": ("Duration", "estimate"),
    "jobs.importing": ("import_again", "import_study", "overview"),
    "jobs.predicting": ("Model", "Predictions", "load_model", "predict"),
    "jobs.preparing": ("prepare", "review"),
    "jobs.registering": ("Registration", "register"),
    "jobs.training": ("train",),
    "reading.ratings": ("Agreement", "agreement"),
    "reading.rules": ("birads_category",),
    "reading.rounds": ("Round",),
    "jobs.planning": ("plan_annotation", "plan_reader_study"),
    "jobs.collecting": ("Merged", "ReadingReport", "agreed_study", "merge_answers", "reading_report"),
    "export.submission": ("write_submission",),
    "evaluation.audit": ("Audit",),
    "evaluation.comparison": ("Comparison",),
    "jobs.ablating": ("ablate",),
    "jobs.auditing": ("audit",),
    "jobs.comparing": ("compare",),
    "jobs.evaluating": ("evaluate",),
    "jobs.repeating": ("Repeats", "repeat"),
    "jobs.together": ("train_together",),
    "progress": ("Step",),
    "study.prepared": ("Prepared",),
    "study.store": ("Study",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
