"""Volumes that are already in the scene become a case, or are classified at once."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from TumorTransformerLib.errors import InputError
from TumorTransformerLib.imaging.geometry import Volume
from TumorTransformerLib.learning.runs import model_sequences

from . import controls, desktop, scene
from .panel import Part
from .session import Session
from .worker import Job

_NO_MARK = "None"


class SceneForm(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.volumes = controls.table(["Volume", "Sequence (empty to leave out)"], 110)
        self.mark = controls.choice()
        self.case, self.patient, self.label = controls.field(), controls.field("Optional"), controls.field("Optional")
        self.addButton = self.button("Add as a case", self._add, "Copies these volumes into the study.")
        self.classifyButton = self.button(
            "Classify now", self._classify, "With the chosen model, and without adding to the study."
        )
        self.widget = controls.section(
            "Volumes in the scene",
            self.volumes,
            ("Lesion", self.mark),
            ("Case ID", self.case),
            ("Patient", self.patient),
            ("Label", self.label),
            controls.row(self.addButton, self.classifyButton),
        )
        controls.on(self.widget, "contentsCollapsed(bool)", self.refresh)
        self.sequences: dict[Any, Any] = {}
        self._offered: list[str] = []
        self._marks: list[scene.SceneMark] = []

    def refresh(self) -> None:
        if self.widget.collapsed:
            return
        study, model = self.session.study, self.session.predictions.model
        names = list(dict.fromkeys([*(study.sequences if study else []), *(model_sequences(model) if model else [])]))
        nodes = [
            node for node in scene.usersNodes("vtkMRMLScalarVolumeNode") if not node.IsA("vtkMRMLLabelMapVolumeNode")
        ]
        if nodes != list(self.sequences) or names != self._offered:
            chosen = {node: combo.currentText for node, combo in self.sequences.items()}
            controls.fillTable(self.volumes, [[node.GetName()] for node in nodes])
            self.sequences, self._offered = {node: controls.choice(editable=True) for node in nodes}, names
            for position, (node, combo) in enumerate(self.sequences.items()):
                controls.offer(combo, ["", *names], chosen.get(node) or _guess(node.GetName(), names))
                self.volumes.setCellWidget(position, 1, combo)
        self._marks = scene.marksInScene()
        controls.offer(self.mark, [*(mark.name for mark in self._marks), _NO_MARK])

    def _add(self) -> None:
        if self.session.study and not self.session.isScratch:
            self._submit(self.session.folder, self.case.text.strip())
        elif folder := desktop.chooseFolder("Where to keep the new study"):
            self._submit(Path(folder), self.case.text.strip())

    def _classify(self) -> None:
        predictions = self.session.predictions
        if predictions.model is None and (folder := desktop.chooseFolder("A model, or the run that holds it")):
            predictions.choose(folder)
        if predictions.model:
            caseId = self.case.text.strip() or "From the scene"
            self._submit(self.session.scratchFolder(), caseId, lambda: self.session.wantsTab("Predict"))

    def _submit(self, folder: Path, caseId: str, then: Callable[[], None] | None = None) -> None:
        chosen = [
            (combo.currentText.strip(), node) for node, combo in self.sequences.items() if combo.currentText.strip()
        ]
        if len(dict(chosen)) < len(chosen):
            raise InputError("Two volumes are given the same sequence.", "Leave one of them empty.")
        mark = self._marks[self.mark.currentIndex].read() if self.mark.currentIndex < len(self._marks) else {}
        cells = {"case": caseId, "patient": self.patient.text.strip(), "label": self.label.text.strip()}
        arguments = {
            "study": folder,
            "cells": cells if isinstance(mark, Volume) else cells | mark,
            "scans": {name: scene.volumeOf(node) for name, node in chosen},
            "mask": mark if isinstance(mark, Volume) else None,
        }

        def added(_: None) -> None:
            self.widget.collapsed = True
            self.session.openStudy(folder, caseId)
            if then:
                then()

        self.session.single.submit(Job("adding.add_case", arguments, f"Adding {caseId}", added))


def _guess(volume: str, sequences: list[str]) -> str:
    """The one sequence that the volume's name holds as a word. The user sees the guess before it is used."""
    found = [name for name in sequences if re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", volume, re.IGNORECASE)]
    return max(found, key=len, default="")
