"""A blinded reader's controls. They know the pack and nothing else."""

from collections.abc import Callable

import qt

from TumorTransformerLib.reading.pack import Box, Pack
from TumorTransformerLib.reading.rules import FINDINGS, birads_category
from TumorTransformerLib.reading.session import Session as Reading

from . import controls, scene
from .answerDesk import AnswerDesk
from .session import Session
from .viewer import Viewer


class ReaderDesk(AnswerDesk):
    def __init__(self, session: Session, viewer: Viewer, pack: Pack, reader: str, stop: Callable[[], None]) -> None:
        self.reading = Reading(pack, reader)
        super().__init__(session, viewer, pack, stop)
        self.suggestion, self.chances = controls.label(), controls.Bars()
        self.suggestion.setStyleSheet("font-weight: bold")
        self.lock = self.button("Lock my answers", self._then(self._lock), "They cannot be changed again.", True)
        self.ticks = {name: qt.QCheckBox(each.title + " *" * each.major) for name, each in FINDINGS.items()}
        for tick in self.ticks.values():
            controls.on(tick, "clicked()", session.guarded(self._onTick))
        self.rule = controls.label()
        self.checklist = controls.section("Checklist of findings (* major)", self.rule, *self.ticks.values())
        self._last = ""
        self.lay(self.suggestion, self.chances.widget, self.pad, self.lock, self.checklist)

    def step(self, by: int) -> None:
        self._last = ""
        self.reading.step(by)

    def choose(self, category: str) -> None:
        number = self.reading.position + 1
        self.reading.choose(category)
        self._last = f"Saved for case {number}: {category}."

    def keepBox(self, box: Box | None) -> None:
        self.reading.draw(box)

    def leave(self) -> None:
        super().leave()
        self.reading.stop_clock()

    def showNothing(self) -> None:
        super().showNothing()
        # The scene was empty when reading began, so these are the reader's rulers on the case that is going.
        for node in scene.usersNodes("vtkMRMLMarkupsNode"):
            scene.removeNode(node)

    def redraw(self) -> None:
        reading, isReading = self.reading, self.reading.state == "reading"
        passes, total = len(self.pack.passes[reading.reader]), len(reading.current_pass.codes)
        where = [f"pass {reading.pass_index + 1} of {passes}, {reading.current_pass.condition}"] * (passes > 1)
        where += [f"case {reading.position + 1} of {total}"] * isReading
        self.heading.text = ", ".join([reading.reader, *where])
        self.status.text = f"{self._last} {self._status(total)}".strip()
        self.lock.visible = reading.state == "complete"
        self.previous.enabled, self.next.enabled = isReading or reading.state == "complete", isReading
        self.checklist.visible = isReading and self.pack.kind == "annotation" and self.pack.scale.is_birads
        suggestion = reading.suggestion if isReading else None
        controls.setText(self.suggestion, f"The model suggests {suggestion.category}." if suggestion else "")
        self.chances.show(suggestion.probabilities if suggestion else {})
        if not isReading:
            self.showNothing()
            return
        answer = reading.answer
        for name, tick in self.ticks.items():
            tick.checked = name in answer.findings
        self.rule.text = f"By the rule set: {birads_category(answer.findings)}. The choice stays yours."
        self.showCase(reading.code, answer.category, answer.box, suggestion)
        reading.start_clock()

    def _status(self, total: int) -> str:
        reading = self.reading
        if reading.state == "finished":
            return "You have finished, and your answers are saved. If you read from a copy, give that folder back."
        if reading.state == "washout" and reading.opens_at:
            return f"Your answers are locked. The next pass opens on {reading.opens_at.astimezone():%Y-%m-%d at %H:%M}."
        if reading.state == "complete":
            return f"All {total} cases are answered. Go back to correct one, or lock your answers."
        first = f" Your first answer was {reading.first_answer}." * bool(reading.first_answer)
        drawing = " Click two opposite corners of the lesion." * (self.pack.boxes and reading.answer.box is None)
        return f"Answered: {reading.read} of {total}.{first}{drawing}"

    def _lock(self) -> None:
        self._last = ""
        self.reading.lock()

    def _onTick(self) -> None:
        self.reading.tick(name for name, tick in self.ticks.items() if tick.checked)
        self.session.changed()
