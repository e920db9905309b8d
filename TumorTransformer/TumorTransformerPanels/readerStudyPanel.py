"""Reader study: does a model help readers?"""

from pathlib import Path
from typing import Any, get_args

import qt

from TumorTransformerLib.errors import InputError
from TumorTransformerLib.reading.rounds import CROSSOVER_WASHOUT_DAYS, Endpoint, Reference, Schedule

from . import controls
from .roundPanel import RoundPanel, names

_UNDECLARED = "Choose…"


class ReaderStudyPanel(RoundPanel):
    title, kind = "Reader study", "reader study"

    def setupRows(self) -> list[Any]:
        self.categories.setPlaceholderText("The model's")
        self.model = controls.PathField("The model", "The one chosen under Predict")
        self.reference = controls.choice([_UNDECLARED, *get_args(Reference)])
        self.endpoint = controls.choice([_UNDECLARED, *get_args(Endpoint)])
        self.referenceReaders = controls.field("Readers who helped to make it, if any")
        self.positive = controls.field("Positive calls. For BI-RADS: 4a and up")
        self.perCategory, self.washout = controls.number(0, 10**5, 0), controls.number(0, 3650, 0)
        self.perCategory.specialValueText, self.washout.suffix = "Every lesion", " days"
        self.schedule = controls.choice(get_args(Schedule), self._onSchedule)
        self.schedule.toolTip = controls.tooltip(
            "sequential: all unaided, then all aided. crossover: half each way, then the reverse after the washout."
        )
        self.maps = qt.QCheckBox("Show the model's map with its suggestion")
        return [
            ("Positive", self.positive),
            ("Model", self.model.widget),
            ("Reference", self.reference),
            ("Made with", self.referenceReaders),
            ("Main endpoint", self.endpoint),
            ("Per category", self.perCategory),
            ("Schedule", self.schedule),
            ("Washout", self.washout),
            ("", self.maps),
        ]

    def setupJob(self) -> tuple[str, dict[str, Any]]:
        model = self.model.path or self.session.predictions.model
        if not model:
            raise InputError("A reader study needs a model.", "Train one, or choose its folder.")
        if _UNDECLARED in (self.reference.currentText, self.endpoint.currentText):
            raise InputError("The reference and the main endpoint are declared before anyone reads.", "Choose both.")
        return "planning.plan_reader_study", {
            "model": Path(model).absolute(),
            "reference": self.reference.currentText,
            "reference_readers": names(self.referenceReaders),
            "endpoint": self.endpoint.currentText,
            "positive": names(self.positive),
            "per_category": self.perCategory.value or None,
            "schedule": self.schedule.currentText,
            "washout_days": self.washout.value,
            "maps": self.maps.checked,
            "device": self.session.predictions.device,
        }

    def _onSchedule(self) -> None:
        self.washout.value = CROSSOVER_WASHOUT_DAYS * (self.schedule.currentText == "crossover")
