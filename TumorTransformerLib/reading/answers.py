"""Answers on disk. Each is a file in its reader's own folder, so readers share a folder without locks."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from ..errors import InputError, Problem, listing
from ..files import file_name
from .pack import Box, Pack


@dataclass(frozen=True)
class Answer:
    category: str = ""
    """Empty while there is only a box or a tick so far. Such a draft counts as unread."""
    box: Box | None = None
    findings: list[str] = field(default_factory=list)
    seconds: float = 0
    saved_at: list[str] = field(default_factory=list)
    """Every save so far, by which a merge tells a later state of an answer from a rival one."""

    def check(self, pack: Pack) -> None:
        """Refuse what is not yet a whole answer."""
        if self.category not in pack.categories:
            raise InputError(f"There is no category {self.category}.", f"Choose from {listing(pack.categories)}.")
        if pack.boxes and self.box is None:
            raise InputError("This case has no box yet.", "Draw the box first, then choose the category.")


def now() -> datetime:
    return datetime.now(UTC)


class Sheet:
    """One reader's answers in one pass."""

    def __init__(self, pack: Pack, folder: Path, codes: list[str]) -> None:
        self._pack, self._folder, self.codes = pack, folder, codes
        present = {path.name for path in folder.glob("*.json")}
        self.answers = {code: self._read(code) for code in codes if f"{code}.json" in present}

    @classmethod
    def all_of(cls, pack: Pack, reader: str) -> list["Sheet"]:
        folder = pack.folder / "answers" / file_name(reader)
        return [cls(pack, folder / f"pass-{n}", one.codes) for n, one in enumerate(pack.passes[reader], 1)]

    @property
    def given(self) -> dict[str, Answer]:
        return {code: answer for code, answer in self.answers.items() if answer.category}

    @property
    def locked_at(self) -> datetime | None:
        """Read afresh each time: the same reader may have a second window open."""
        path = self._folder / "locked.json"
        return datetime.fromisoformat(self._pack.read_record(path)["at"]) if path.is_file() else None

    @property
    def place(self) -> str | None:
        """The case that the reader was last shown."""
        path = self._folder / "place.json"
        return self._pack.read_record(path)["code"] if path.is_file() else None

    def keep_place(self, code: str) -> None:
        self._pack.write_record(self._folder / "place.json", {"code": code})

    def lock(self, at: datetime) -> None:
        self._pack.write_record(self._folder / "locked.json", {"at": at.isoformat()})

    def put(self, code: str, answer: Answer) -> None:
        if self.locked_at:
            raise InputError("The answers of this pass are locked.", "Open the pack again to go on.")
        self._pack.write_record(self._folder / f"{code}.json", asdict(answer))
        self.answers[code] = answer

    def _read(self, code: str) -> Answer:
        path = self._folder / f"{code}.json"
        try:
            answer = Answer(**self._pack.read_record(path))
        except TypeError as error:
            raise InputError(f"{path} is damaged ({error}).", "Restore it from a copy, or delete it.") from error
        if answer.category not in ("", *self._pack.categories):
            raise InputError(
                f"{path} says '{answer.category}', which is none of {listing(self._pack.categories)}.",
                "Restore it from a copy, or delete it.",
            )
        return answer


@dataclass(frozen=True)
class Progress:
    reader: str
    read: int
    total: int
    finished: bool

    def __str__(self) -> str:
        return f"{self.reader}: {self.read} of {self.total} read{', finished' * self.finished}"


def progress_of(pack: Pack) -> list[Progress]:
    """Counts alone, so that nobody sees results while reading goes on."""
    sheets = {reader: Sheet.all_of(pack, reader) for reader in pack.readers}
    return [
        Progress(reader, sum(len(s.given) for s in own), sum(len(s.codes) for s in own), bool(own[-1].locked_at))
        for reader, own in sheets.items()
    ]


def merge(into: Pack, other: Pack) -> tuple[int, list[Problem]]:
    """Bring in what was read in a copy of the pack. Returns how many answers came, and the conflicts."""
    if other.id != into.id:
        raise InputError(f"{other.folder} is the pack of another round.", f"Give a copy of {into.folder}.")
    taken, conflicts = 0, []
    for reader in into.readers:
        for ours, theirs in zip(Sheet.all_of(into, reader), Sheet.all_of(other, reader), strict=True):
            locked = ours.locked_at
            for code, answer in theirs.answers.items():
                own = ours.answers.get(code, Answer())
                if _continues(own, answer) or (own.category and not answer.category):
                    continue
                if not locked and (_continues(answer, own) or not own.category):
                    ours.put(code, answer)
                    taken += bool(answer.category)
                elif (own.category, own.box) != (answer.category, answer.box):
                    problem = f"{reader} answered it differently in {other.folder}."
                    conflicts.append(Problem(code, problem, "The answer that was here first is kept.", "review"))
            if not locked and (at := theirs.locked_at):
                ours.lock(at)
    return taken, conflicts


def _continues(later: Answer, earlier: Answer) -> bool:
    return later.saved_at[: len(earlier.saved_at)] == earlier.saved_at
