"""Which DICOM series is which sequence, and the answers where series, exams or segments compete."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from TumorTransformerLib.errors import InputError
from TumorTransformerLib.study.dicom import decisions
from TumorTransformerLib.study.stamps import file_stamp

from . import controls
from .panel import Part
from .session import Session

_MOST_QUESTIONS = 200
_ROW_HEIGHT, _MOST_ROWS = 24, 9


class SeriesForm(Part):
    def __init__(self, session: Session, importAgain: Callable[[], None]) -> None:
        super().__init__(session)
        self._importAgain = importAgain
        self.summary, self.asked = controls.label(), controls.label()
        self.rulesTable = controls.table(["Sequence", "Exams", "Series"], 0)
        self.questionsTable = controls.table(["Case", "Which", "Answer"], 0)
        self.confirm = self.button("Confirm and import again", self._confirm, primary=True)
        self.widget = controls.section(
            "DICOM series", self.summary, self.rulesTable, self.asked, self.questionsTable, self.confirm
        )
        self.widget.visible = False
        self.names: dict[str, Any] = {}
        self.answers: dict[tuple[str, str], Any] = {}
        self._folder: Path | None = None
        self._stamps: object = None

    def show(self, folder: Path | None) -> None:
        """Only when the files have changed, so as not to overwrite what is being chosen."""
        paths = [folder / name for name in (decisions.SERIES, decisions.CHOICES)] if folder else []
        stamps = folder, [file_stamp(path) for path in paths if path.is_file()]
        if stamps == self._stamps:
            return
        self._folder, self._stamps = folder, stamps
        try:
            rules = decisions.read_rules(folder / decisions.SERIES) if folder else []
            choices = decisions.read_choices(folder) if folder else []
        except InputError as error:
            rules, choices = [], []
            self.session.say(str(error), isError=True)
        unconfirmed = sum(bool(rule.sequence) and not rule.confirmed for rule in rules)
        unanswered = sum(not choice.answer for choice in choices)
        self.widget.visible, self.widget.collapsed = bool(rules or choices), not (unconfirmed or unanswered)
        state = f"Proposed, not yet confirmed: {unconfirmed}. " * bool(unconfirmed)
        controls.setText(self.summary, f"{state}Series with one name are one sequence. Clear a name to leave it out.")
        controls.setText(self.asked, f"These cases are set aside until you choose: {unanswered}." * bool(unanswered))
        self._showRules(rules)
        self._showChoices(sorted(choices, key=lambda choice: bool(choice.answer))[:_MOST_QUESTIONS])

    def _showRules(self, rules: list[decisions.Rule]) -> None:
        self.names = {rule.series: controls.field("left out") for rule in rules}
        for rule in rules:
            self.names[rule.series].text = rule.sequence
        rows = [["", str(rule.exams), rule.series] for rule in rules]
        _fill(self.rulesTable, rows, 0, [self.names[rule.series] for rule in rules])
        self.rulesTable.setColumnWidth(0, 120)

    def _showChoices(self, choices: list[decisions.Choice]) -> None:
        combos = [controls.choice() for _ in choices]
        for choice, combo in zip(choices, combos, strict=True):
            leaveOut = [decisions.NONE] * (choice.question != decisions.EXAM)
            controls.offer(combo, dict.fromkeys(["", *choice.options, *leaveOut, choice.answer]), choice.answer)
        self.answers = {(choice.case, choice.question): combo for choice, combo in zip(choices, combos, strict=True)}
        _fill(self.questionsTable, [[choice.case, choice.question, ""] for choice in choices], 2, combos)

    def _confirm(self) -> None:
        if (folder := self._folder) is None:
            return
        names = {series: field.text.strip() for series, field in self.names.items()}
        answers = {key: combo.currentText for key, combo in self.answers.items()}
        if rules := decisions.read_rules(folder / decisions.SERIES):
            rules = [replace(r, sequence=names[r.series], confirmed=True) if r.series in names else r for r in rules]
            decisions.write_rules(folder / decisions.SERIES, rules)
        choices = [
            replace(c, answer=answers.get((c.case, c.question), c.answer)) for c in decisions.read_choices(folder)
        ]
        decisions.write_choices(folder, choices)
        self._importAgain()


def _fill(table: Any, rows: list[list[str]], column: int, editors: list[Any]) -> None:
    controls.fillTable(table, rows)
    for position, editor in enumerate(editors):
        table.setCellWidget(position, column, editor)
    table.setFixedHeight(_ROW_HEIGHT * (min(len(rows), _MOST_ROWS) + 2))
    table.visible = bool(rows)
