"""One reader at work. Whatever a method changes is on disk when it returns."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal

from ..errors import InputError
from .answers import Answer, Sheet, now
from .pack import Box, Pack, Pass, Suggestion

State = Literal["reading", "complete", "washout", "finished"]


class Session:
    """`complete` means that every case of the pass has an answer, and the pass waits to be locked."""

    def __init__(self, pack: Pack, reader: str, clock: Callable[[], datetime] = now) -> None:
        self.pack, self.reader, self._clock = pack, pack.reader_named(reader), clock
        self._sheets = Sheet.all_of(pack, self.reader)
        self._shown_at: float | None = None
        self._enter_pass()

    @property
    def current_pass(self) -> Pass:
        return self.pack.passes[self.reader][self.pass_index]

    @property
    def read(self) -> int:
        return len(self._sheet.given)

    @property
    def code(self) -> str:
        if self.state != "reading":
            raise InputError("No case is open.", "Lock the pass, or go back to one of its cases.")
        return self._sheet.codes[self.position]

    @property
    def answer(self) -> Answer:
        return self._sheet.answers.get(self.code, Answer())

    @property
    def suggestion(self) -> Suggestion | None:
        """Never read from disk in an unaided pass."""
        return self.pack.suggestion(self.code) if self.current_pass.condition == "aided" else None

    @property
    def first_answer(self) -> str:
        shown = self.pack.shows_first_answer and self.pass_index
        return self._sheets[0].answers.get(self.code, Answer()).category if shown else ""

    def start_clock(self) -> None:
        """Call once the case is on screen, so that loading does not count as reading."""
        if self._shown_at is None:
            self._shown_at = time.monotonic()

    def stop_clock(self) -> None:
        """Looking back at an answered case adds no time unless the answer changes."""
        if self._shown_at is not None and not self.answer.category and not self._sheet.locked_at:
            self._save(self.answer)
        self._shown_at = None

    def draw(self, box: Box | None) -> None:
        """A case whose box is taken away is unread again."""
        self._save(replace(self.answer, box=box, category=self.answer.category if box else ""))

    def tick(self, findings: Iterable[str]) -> None:
        self._save(replace(self.answer, findings=sorted(findings)))

    def choose(self, category: str) -> None:
        """Answer, and move on to the next case that has no answer."""
        answer = replace(self.answer, category=category)
        answer.check(self.pack)
        self._save(answer)
        self._move(self._next_unread(self.position))

    def step(self, cases: int) -> None:
        """Go forward or back within the pass. Past its end lies the first unread case."""
        if self.state in ("reading", "complete"):
            wanted = max(self.position + cases, 0)
            self._move(wanted if wanted < len(self._sheet.codes) else self._next_unread(0))

    def lock(self) -> None:
        """End the pass for good. No suggestion for a case is shown after an answer that could still change."""
        if self.state != "complete":
            unread = len(self._sheet.codes) - self.read
            raise InputError(f"The pass cannot be locked now (unread cases: {unread}).", "Read to its end first.")
        if not self._sheet.locked_at:
            self._sheet.lock(self._clock())
        self._enter_pass()

    def _enter_pass(self) -> None:
        locks = [sheet.locked_at for sheet in self._sheets]
        self.pass_index = next((index for index, at in enumerate(locks) if at is None), len(locks) - 1)
        self._sheet = self._sheets[self.pass_index]
        before = locks[self.pass_index - 1] if self.pass_index else None
        wait = timedelta(days=self.current_pass.washout_days)
        self.opens_at = before + wait if before and wait else None
        self.position = 0
        self.state: State
        if all(locks):
            self.state = "finished"
        elif self.opens_at and self._clock() < self.opens_at:
            self.state = "washout"
        else:
            place = self._sheet.place
            self._arrive(self._sheet.codes.index(place) if place in self._sheet.codes else self._next_unread(0))

    def _next_unread(self, start: int) -> int:
        """One past the last case if all are read."""
        codes, given = self._sheet.codes, self._sheet.given
        order = (*range(start, len(codes)), *range(start))
        return next((index for index in order if codes[index] not in given), len(codes))

    def _move(self, position: int) -> None:
        self.stop_clock()
        self._sheet.keep_place(self._sheet.codes[position] if position < len(self._sheet.codes) else "")
        self._arrive(position)

    def _arrive(self, position: int) -> None:
        self.position = position
        self.state = "reading" if position < len(self._sheet.codes) else "complete"

    def _save(self, answer: Answer) -> None:
        moment = time.monotonic()
        seconds = answer.seconds + (0 if self._shown_at is None else moment - self._shown_at)
        saved_at = [*answer.saved_at, self._clock().isoformat()]
        self._sheet.put(self.code, replace(answer, seconds=round(seconds, 3), saved_at=saved_at))
        self._shown_at = None if self._shown_at is None else moment
