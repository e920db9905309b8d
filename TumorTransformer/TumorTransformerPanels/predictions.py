"""The chosen model and its results. A result is dropped as soon as one of its inputs changes."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from TumorTransformerLib.errors import InputError
from TumorTransformerLib.learning.runs import find_model
from TumorTransformerLib.study.results import Result, current_results, read_results, results_folder
from TumorTransformerLib.study.stamps import case_stamp, model_stamp

from .worker import Job

if TYPE_CHECKING:
    from .session import Session

_CLASSIFY = "classifying.classify"
_CHECKED_AT_ONCE = 200


class Predictions:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.model: Path | None = None
        self.device, self.precision = "auto", "auto"
        self.results: dict[str, Result] = {}
        self._modelStamp, self._checked = "", 0
        self._tried: object = None
        self._maps: tuple[Result | None, Any] = (None, None)

    @property
    def current(self) -> Result | None:
        return self.results.get(self._session.caseId)

    @property
    def maps(self) -> Any:
        """The current case's, or None. Stored ones are fetched when first asked for."""
        result, session = self.current, self._session
        if result and result.has_maps and self._maps[0] != result:
            self._maps = result, None
            arguments = {"out": result.folder, "case": session.caseId, "classes": list(result.probabilities)}
            session.reader.submit(Job("viewing.read_maps", arguments, done=partial(self._keepMaps, result)))
        return self._maps[1] if result and self._maps[0] == result else None

    @property
    def place(self) -> str:
        """Relative if it lies in the study, so that both can move together."""
        folder = self._session.folder
        return (
            ""
            if not self.model
            else str(self.model.relative_to(folder) if self.model.is_relative_to(folder) else self.model)
        )

    @property
    def isBusy(self) -> bool:
        return self._session.single.runs(_CLASSIFY)

    def restore(self, place: str) -> None:
        try:
            self.model = find_model(self._session.folder / place) if place else None
        except InputError:
            self.model = None

    def choose(self, folder: Path | str) -> None:
        self.model = find_model(Path(folder).absolute())
        self._renew()
        self._session.rememberPlace()

    def forget(self) -> None:
        self.results, self._maps = {}, (None, None)

    def reread(self) -> None:
        study = self._session.study
        self._modelStamp = model_stamp(self.model) if self.model else ""
        self.results = current_results(study, self.model) if study and self.model else {}

    def check(self, caseIds: Iterable[str]) -> bool:
        """Whether any of these cases lost its result."""
        study, cases = self._session.study, self._session.cases
        if not study or not self.model:
            return False
        if model_stamp(self.model) != self._modelStamp:
            self.reread()
            return True
        held = [name for name in caseIds if name in self.results]
        stale = [
            name for name in held if name not in cases or case_stamp(study, cases[name]) != self.results[name].stamp
        ]
        for name in stale:
            del self.results[name]
        return bool(stale)

    def checkSome(self) -> bool:
        """In turns, so that a large study is watched without a pause."""
        names = list(self.results)
        self._checked = 0 if self._checked >= len(names) else self._checked
        self._checked += _CHECKED_AT_ONCE
        return self.check(names[self._checked - _CHECKED_AT_ONCE : self._checked])

    def arguments(self) -> dict[str, Any]:
        if self.model is None:
            raise InputError("No model is chosen.", "Train one, or choose one under Predict.")
        return {"model": self.model, "study": self._session.folder, "device": self.device, "precision": self.precision}

    def classifyCase(self) -> None:
        session, arguments = self._session, self.arguments() | {"case": self._session.caseId}
        out = results_folder(session.folder, Path(arguments["model"]), session.caseId)
        done = partial(self._onCaseDone, session.caseId, out)
        session.single.drop(_CLASSIFY)
        session.single.submit(Job(_CLASSIFY, arguments, f"Classifying {session.caseId}", done))
        # If this fails, the earlier result must not pass for its answer.
        self.results.pop(session.caseId, None)
        session.relistAll()
        session.changed()

    def classifyIfNeeded(self) -> None:
        """Once only for the same inputs, so that a failure or a cancel stands."""
        study, case, result = self._session.study, self._session.case, self.current
        if study and case and self.model and not (result and result.has_maps) and not self.isBusy:
            key = study.folder, case.id, self._modelStamp, case_stamp(study, case)
            if key != self._tried:
                self._tried = key
                self.classifyCase()

    def classifyAll(self) -> None:
        job = Job(_CLASSIFY, self.arguments(), "Classifying all cases", lambda _: self._renew())
        self._session.cohort.submit(job)

    def _onCaseDone(self, caseId: str, out: Path, maps: Any) -> None:
        session = self._session
        if session.study and self.model and out == results_folder(session.folder, self.model, caseId):
            self.results |= read_results(out)
            self.check([caseId])
            if caseId in self.results:
                self._tried = None
            self._maps = self.results.get(caseId), maps
            session.relistAll()

    def _keepMaps(self, result: Result, maps: Any) -> None:
        if self._maps[0] == result:
            self._maps = result, maps
            self._session.changed()

    def _renew(self) -> None:
        self.reread()
        self._session.relistAll()
        self._session.changed()
