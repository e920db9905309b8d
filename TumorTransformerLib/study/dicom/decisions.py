"""The study's three small tables about its DICOM source. Slicer's panel edits them, with its bundled packages alone."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

from ...errors import InputError, listing
from ...imaging.scaling import natural_order
from ..cases import KNOWN_COLUMNS, text_key, usual_spellings
from ..sources import Row
from ..tables import names_date, parse_number, read_table, write_table

SERIES, CHOICES, KEY = "series.csv", "choices.csv", "key.csv"
NONE = "none"
EXAM, LESION = "exam", "lesion"

_BETWEEN_OPTIONS = " | "
_KEY_COLUMNS = ("case", "patient", "patient_id", "accession", "date", "in_table", "lesion", "identity")


@dataclass(frozen=True)
class Rule:
    """A row of series.csv: one kind of series, and the sequence that it is. With no sequence it is left out."""

    series: str
    sequence: str
    proposed: str
    exams: int
    confirmed: bool = False


@dataclass(frozen=True)
class Choice:
    """A row of choices.csv: what competes in one case, and the user's answer."""

    case: str
    question: str
    """`exam`, `lesion`, or a sequence's name."""
    answer: str
    options: tuple[str, ...]


def read_rules(path: Path) -> list[Rule]:
    """Changing a proposal confirms it."""
    rules = []
    for row in _rows(path, ("series", "sequence")):
        sequence, proposed = row["sequence"].strip("-"), row.get("proposed", "")
        _check_name(sequence, path)
        agreed = sequence != proposed or text_key(row.get("confirmed", "")) not in ("", "no", "false", "0")
        rules.append(Rule(row["series"], sequence, proposed, int(parse_number(row.get("exams", "")) or 0), agreed))
    return rules


def write_rules(path: Path, rules: Sequence[Rule]) -> None:
    for rule in rules:
        _check_name(rule.sequence, path)
    ordered = sorted(rules, key=lambda rule: (not rule.sequence, natural_order(f"{rule.sequence} {rule.series}")))
    rows = [asdict(rule) | {"confirmed": "yes" if rule.confirmed else "no"} for rule in ordered]
    write_table(path, [field.name for field in fields(Rule)], rows)


def merged_rules(proposals: Sequence[Rule], earlier: Sequence[Rule]) -> list[Rule]:
    """What was confirmed stands. Beside it, a new kind of series may fill a sequence but never adds one."""
    confirmed = {text_key(rule.series): replace(rule, exams=0) for rule in earlier if rule.confirmed}
    renamed = {rule.proposed: rule.sequence for rule in confirmed.values() if rule.proposed and rule.sequence}
    left_out = {text_key(rule.series) for rule in earlier if not rule.sequence}
    in_use, rules = {rule.sequence for rule in earlier}, dict(confirmed)
    for proposal in proposals:
        key = text_key(proposal.series)
        if key in confirmed:
            rules[key] = replace(confirmed[key], exams=rules[key].exams + proposal.exams)
            continue
        known = proposal.sequence in in_use and key not in left_out
        name = renamed.get(proposal.sequence, proposal.sequence if known or not confirmed else "")
        rules[key] = replace(proposal, sequence=name, proposed=name)
    spelling = usual_spellings(rule.sequence for rule in rules.values())
    return [replace(rule, sequence=spelling[rule.sequence]) if rule.confirmed else rule for rule in rules.values()]


def read_choices(study: Path) -> list[Choice]:
    return [
        Choice(
            row["case"],
            row["question"],
            row["answer"],
            tuple(filter(None, row.get("options", "").split(_BETWEEN_OPTIONS))),
        )
        for row in _rows(study / CHOICES, ("case", "question", "answer"))
    ]


def write_choices(study: Path, choices: Iterable[Choice]) -> None:
    rows = [asdict(choice) | {"options": _BETWEEN_OPTIONS.join(choice.options)} for choice in choices]
    if rows or (study / CHOICES).exists():
        write_table(study / CHOICES, [field.name for field in fields(Choice)], rows)


def leave_out(sequence: str) -> str:
    return f"To go on without it, add a row to {CHOICES} with the case, the question {sequence} and the answer {NONE}."


class Questions:
    """Asks through choices.csv, and remembers every answer."""

    def __init__(self, study: Path) -> None:
        self._study = study
        self._choices = {(text_key(c.case), text_key(c.question)): c for c in read_choices(study) if c.answer}

    def declined(self, case: str, question: str) -> bool:
        earlier = self._choices.get((text_key(case), text_key(question)))
        return earlier is not None and text_key(earlier.answer) == NONE

    def ask(self, case: str, question: str, options: Sequence[str], problem: InputError) -> int:
        """The place of the chosen option. Raises `problem` while there is no answer that fits just one."""
        # Two series may have one number and one description.
        options = [
            f"{option} #{options[:at].count(option) + 1}" if options.count(option) > 1 else option
            for at, option in enumerate(options)
        ]
        key = (text_key(case), text_key(question))
        answer = self._choices[key].answer if key in self._choices else ""
        self._choices[key] = Choice(case, question, answer, tuple(o.replace("|", "/") for o in options))
        wanted = text_key(answer)
        texts = [text_key(option) for option in self._choices[key].options]
        # `4` will do for `series 4 (t2_tse_tra)`.
        short = [at for at, text in enumerate(texts) if wanted and _starts(text, wanted)]
        if len(fitting := [at for at, text in enumerate(texts) if text == wanted] or short) == 1:
            return fitting[0]
        raise InputError(problem.problem + " The answer given fits no single option." * bool(answer), problem.remedy)

    def save(self) -> None:
        write_choices(self._study, sorted(self._choices.values(), key=lambda choice: natural_order(choice.case)))


class Key:
    """Study numbers: P0001 for a patient and their first exam, P0001-2 for the next, P0001_1 for a lesion or view.

    A number, once given, is never changed or given again. Identities are hashes, which survive a spreadsheet.
    """

    def __init__(self, study: Path) -> None:
        self._path = study / KEY
        self._rows = {row["identity"]: row for row in _rows(self._path, ("case", "patient", "identity"))}
        self._by_case = {row["case"]: row for row in self._rows.values() if row["case"]}
        self._patients = {identity.split("-")[0]: row["patient"] for identity, row in self._rows.items()}
        self._highest = max((int(name[1:]) for name in self._patients.values() if name[1:].isdecimal()), default=0)

    def patient(self, identity: str, patient_id: str) -> str:
        if identity not in self._patients:
            self._highest += 1
            self._patients[identity] = name = f"P{self._highest:04}"
            self._rows[f"{identity}-"] = {"patient": name, "patient_id": patient_id, "identity": f"{identity}-"}
        return self._patients[identity]

    def exam(self, patient: str, exam: str, facts: Row) -> str:
        number = self.patient(patient, facts["patient_id"])
        self._rows.pop(f"{patient}-", None)
        names = itertools.chain([number], (f"{number}-{count}" for count in itertools.count(2)))
        return self._named(f"{patient}-{exam}", names, facts | {"patient": number})

    def part(self, exam: str, identity: str, lesion: str) -> str:
        row = self._by_case[exam]
        names = (f"{exam}_{count}" for count in itertools.count(1))
        return self._named(f"{row['identity']}-{identity}", names, row | {"lesion": lesion})

    def record(self, case: str, in_table: str) -> str:
        """Note what the user's table calls the case. Returns its patient's number."""
        self._by_case[case]["in_table"] = in_table
        return self._by_case[case]["patient"]

    def save(self) -> None:
        write_table(self._path, _KEY_COLUMNS, self._rows.values())

    def _named(self, identity: str, names: Iterable[str], facts: Row) -> str:
        name = self._rows.get(identity, {}).get("case") or next(name for name in names if name not in self._by_case)
        self._rows[identity] = self._by_case[name] = (
            self._rows.get(identity, {}) | facts | {"case": name, "identity": identity}
        )
        return name


def _check_name(sequence: str, path: Path) -> None:
    if text_key(sequence) in KNOWN_COLUMNS:
        raise InputError(f"A sequence cannot be called {sequence}.", f"Give it another name in {path.name}.")


def _starts(option: str, answer: str) -> bool:
    first, _, rest = option.partition(" ")
    is_start = any(f"{text} ".startswith((f"{answer} ", f"{answer},")) for text in (option, rest))
    return is_start or names_date(answer, first.replace("-", ""))


def _rows(path: Path, columns: Sequence[str]) -> list[Row]:
    if not path.is_file():
        return []
    table = read_table(path, lambda row: columns[0] in map(text_key, row))
    if lost := [column for column in columns if column not in map(text_key, table.columns)]:
        raise InputError(f"{path} has lost its column {listing(lost)}.", "Put it back.")
    return [{text_key(column): cell for column, cell in row.items()} for row in table.rows]
