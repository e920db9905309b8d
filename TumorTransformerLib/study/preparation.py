"""Bring a study's prepared crops up to date, redoing only what changed."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import InputError, Problem
from ..files import digest, file_digest, write_json
from ..imaging.crop_geometry import CropSettings
from ..progress import Listener, in_parallel
from .cases import Case, given
from .history import HASHED, State
from .ordered_categories import is_malignant
from .prepared import Findings, Prepared, PreparedCase, Source, arrays_path, prepared_folder, write_arrays
from .stamps import corrections_of, files_of
from .store import PROBLEMS, Study
from .tables import write_table
from .worklist import REGISTRATION, rows_in

# Raise this whenever registration, crops or intensities change, so that no stale crop is reused.
METHOD = 1
_PAIR_COLUMNS = ("case", "sequence", "reference", "status", "score", "shift_mm", "turn_degrees")


def prepare_study(
    study: Study, settings: CropSettings, rules: dict[str, str], listener: Listener, only: Collection[str] | None = None
) -> Prepared:
    """`rules` names the sequences to crop, in order, and how each is scaled.

    With `only`, just those cases are prepared: their rows in the study's tables are renewed, and the manifest is left.
    """
    preparer = _Preparer(study, settings, rules, only is None)
    wanted = [case for case in study.cases if only is None or case.id in only]
    results = in_parallel(preparer.prepare, wanted, listener, "Aligning and cropping")
    preparer.hashes.save(only is None)
    cases = [result for result in results if isinstance(result, PreparedCase)]
    problems = [problem for problem in study.problems if only is None or problem.case in only]
    problems += [result for result in results if isinstance(result, Problem)]
    set_aside = list(dict.fromkeys(problem.case for problem in problems if problem.effect == "set aside"))
    problems += [problem for case in cases for problem in case.problems]
    source = Source(
        study.folder, {case.id: case.others for case in wanted}, {case.id: preparer.states[case.id] for case in cases}
    )
    prepared = Prepared(
        preparer.folder, settings, rules, cases, set_aside, problems, frozenset(preparer.without_scans), source
    )
    if preparer.without_scans:
        listener(f"The scans of {len(preparer.without_scans)} cases are not here. Their earlier crops can still train.")
    if cases and only is None:
        prepared.save()
    pairs = [{"case": case.id, **pair} for case in cases for pair in case.findings.alignments]
    _renew(study.folder / PROBLEMS, [field.name for field in fields(Problem)], [*map(asdict, problems)], only)
    _renew(study.folder / REGISTRATION, _PAIR_COLUMNS, pairs, only)
    return prepared


def _renew(path: Path, columns: Sequence[str], rows: list[dict[str, Any]], only: Collection[str] | None) -> None:
    if only is None:
        write_table(path, columns, rows)
        return
    earlier = rows_in(path)
    new = [{column: str(cell) for column, cell in row.items()} for row in rows]
    if new != [row for row in earlier if row["case"] in only]:
        write_table(path, columns, [*(row for row in earlier if row["case"] not in only), *new])


def _can_prepare() -> bool:
    return all(map(find_spec, ("SimpleITK", "nibabel")))


class _FileHashes:
    """Content hashes, remembered for as long as a file's size and times stay the same."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, str] = {}
        self._used: dict[str, str] = {}
        with suppress(OSError, ValueError):
            self._known = json.loads(path.read_bytes())

    def of(self, path: Path) -> list[str]:
        return [self._of_file(file) for file in files_of(path)]

    def save(self, forget_others: bool) -> None:
        kept = self._used if forget_others else self._known | self._used
        if kept and kept != self._known:
            write_json(self._path, kept)

    def _of_file(self, path: Path) -> str:
        status = path.stat()
        stamp = digest(str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        self._used[stamp] = self._known.get(stamp) or self._used.get(stamp) or file_digest(path)
        return self._used[stamp]


class _Preparer:
    def __init__(self, study: Study, settings: CropSettings, rules: dict[str, str], use_manifest: bool) -> None:
        self._study, self._settings, self._rules = study, settings, rules
        self.folder = prepared_folder(study.folder, settings, rules)
        self.hashes = _FileHashes(study.folder / "cache" / "file-hashes.json")
        self.without_scans: list[str] = []
        self.states: dict[str, State] = {}
        self._earlier: dict[str, PreparedCase] = {}
        if use_manifest:
            with suppress(OSError, InputError):
                self._earlier = {case.id: case for case in Prepared.open(self.folder).cases}

    def prepare(self, case: Case) -> PreparedCase | Problem:
        try:
            return self._prepare(case)
        except InputError as error:
            return error.about(case.id)

    def _prepare(self, case: Case) -> PreparedCase:
        corrections = corrections_of(self._study, case)
        mark = (
            case.segment,
            case.point_mm,
            case.box_mm,
            self._study.reference_of(case),
            self._settings.whole_volume,
        )
        files = case.scans | ({"mask": case.mask} if case.mask else {})
        row_key = digest({name: path.name for name, path in files.items()}, mark, corrections)
        labels: dict[str, Any] = {"patient": case.patient, "label": case.label, "split": case.split, "fold": case.fold}
        self.states[case.id] = labels | {name: case.others.get(name, "") for name in ("lesion", "pathology")}
        labels |= {
            "lesion": given(case.others.get("lesion", "")),
            "malignant": is_malignant(case.others.get("pathology", "")),
            "mark": "mask" if case.mask else "box" if case.box_mm else "point" if case.point_mm else "nothing",
            "pixel_mm": case.pixel_mm,
        }

        earlier = self._earlier.get(case.id)
        if earlier and earlier.row_key == row_key and not any(path.exists() for path in case.scans.values()):
            self.without_scans.append(case.id)
            return replace(earlier, **labels)
        try:
            contents = {name: self.hashes.of(path) for name, path in files.items()}
        except OSError as error:
            raise InputError(
                f"{error.filename} cannot be opened ({error.strerror}).",
                "Put it back, or correct cohort.csv.",
            ) from error
        inputs = digest(METHOD, contents, mark)
        hashes = ([contents[name] for name in sorted(case.scans)], [contents.get("mask"), mark[:3]], corrections)
        self.states[case.id] |= {part: digest(value)[:12] for part, value in zip(HASHED, hashes, strict=True)}
        key = digest(inputs, corrections, self._settings.to_json(), list(self._rules.items()))
        findings = self._cached(key, case) or self._computed(key, case, inputs)
        return PreparedCase(case.id, **labels, key=key, row_key=row_key, findings=findings)

    def _findings_path(self, key: str) -> Path:
        return arrays_path(self.folder, key).with_suffix(".json")

    def _cached(self, key: str, case: Case) -> Findings | None:
        with suppress(OSError, ValueError):
            findings = Findings(**json.loads(self._findings_path(key).read_bytes()))
            transforms = [self._study.transform_path(case, pair["sequence"]) for pair in findings.alignments]
            # Findings of format 1 lack what the audit needs, and are renewed where that can be done.
            is_current = findings.appearance or not _can_prepare()
            if is_current and all(path.is_file() for path in [arrays_path(self.folder, key), *transforms]):
                return findings
        return None

    def _computed(self, key: str, case: Case, inputs: str) -> Findings:
        try:
            # Imported late, so that a study whose crops are ready trains without SimpleITK.
            from .case_preparation import prepare_case
        except ImportError as error:
            raise InputError(
                f"It must be prepared, which needs {error.name}.",
                "Install that, or run `prepare` elsewhere first.",
            ) from error
        crops, findings = prepare_case(self._study, case, self._rules, self._settings, inputs)
        write_arrays(self.folder, key, crops.images, crops.lesion)
        write_json(self._findings_path(key), asdict(findings))
        return findings
