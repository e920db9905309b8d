"""Bring a study's prepared crops up to date, redoing only what changed."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from ..errors import InputError, Problem
from ..files import digest, file_digest, write_json
from ..imaging.crop_geometry import CropSettings
from ..imaging.registration.alignment import is_correction
from ..progress import Listener, in_parallel
from .cases import Case
from .prepared import Findings, Prepared, PreparedCase, arrays_path, prepared_folder, write_arrays
from .store import Study, write_problems
from .tables import write_table

# Raise this whenever registration, crops or intensities change, so that no stale crop is reused.
METHOD = 1
REGISTRATION = "registration.csv"

# These formats keep their voxels in a second file of the same stem.
_DETACHED = (".mhd", ".nhdr", ".hdr")


def prepare_study(study: Study, settings: CropSettings, rules: dict[str, str], listener: Listener) -> Prepared:
    """`rules` names the sequences to crop, in order, and how each is scaled."""
    preparer = _Preparer(study, settings, rules)
    results = in_parallel(preparer.prepare, study.cases, listener, "Aligning and cropping")
    preparer.hashes.save()
    cases = [result for result in results if isinstance(result, PreparedCase)]
    problems = study.problems + [result for result in results if isinstance(result, Problem)]
    set_aside = list(dict.fromkeys(problem.case for problem in problems if problem.effect == "set aside"))
    problems += [problem for case in cases for problem in case.problems]
    prepared = Prepared(preparer.folder, settings, rules, cases, set_aside, problems, frozenset(preparer.without_scans))
    if preparer.without_scans:
        listener(f"The scans of {len(preparer.without_scans)} cases are not here. Their earlier crops can still train.")
    if cases:
        prepared.save()
    write_problems(study.folder, problems)
    pairs = [{"case": case.id, **pair} for case in cases for pair in case.findings.alignments]
    columns = ("case", "sequence", "reference", "status", "score", "shift_mm", "turn_degrees")
    write_table(study.folder / REGISTRATION, columns, pairs)
    return prepared


class _FileHashes:
    """Content hashes, remembered for as long as a file's size and times stay the same."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, str] = {}
        self._used: dict[str, str] = {}
        with suppress(OSError, ValueError):
            self._known = json.loads(path.read_bytes())

    def of(self, path: Path) -> list[str]:
        files = [path]
        if path.suffix.lower() in _DETACHED:
            files += sorted(other for other in path.parent.iterdir() if other.name.startswith(f"{path.stem}."))
        return [self._of_file(file) for file in files]

    def save(self) -> None:
        if self._used and self._used != self._known:
            write_json(self._path, self._used)

    def _of_file(self, path: Path) -> str:
        status = path.stat()
        stamp = digest(str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        self._used[stamp] = self._known.get(stamp) or self._used.get(stamp) or file_digest(path)
        return self._used[stamp]


class _Preparer:
    def __init__(self, study: Study, settings: CropSettings, rules: dict[str, str]) -> None:
        self._study, self._settings, self._rules = study, settings, rules
        self.folder = prepared_folder(study.folder, settings, rules)
        self.hashes = _FileHashes(study.folder / "cache" / "file-hashes.json")
        self.without_scans: list[str] = []
        self._earlier: dict[str, PreparedCase] = {}
        with suppress(OSError, InputError):
            self._earlier = {case.id: case for case in Prepared.open(self.folder).cases}

    def prepare(self, case: Case) -> PreparedCase | Problem:
        try:
            return self._prepare(case)
        except InputError as error:
            return error.about(case.id)

    def _prepare(self, case: Case) -> PreparedCase:
        paths = {name: self._study.transform_path(case, name) for name in case.scans}
        corrections = {name: file_digest(path) for name, path in paths.items() if is_correction(path)}
        mark = (
            case.segment,
            case.point_mm,
            case.box_mm,
            self._study.reference_of(case),
            self._settings.whole_volume,
        )
        files = case.scans | ({"mask": case.mask} if case.mask else {})
        row_key = digest({name: path.name for name, path in files.items()}, mark, corrections)
        labels = {"patient": case.patient, "label": case.label, "split": case.split, "fold": case.fold}

        earlier = self._earlier.get(case.id)
        if earlier and earlier.row_key == row_key and not any(path.exists() for path in case.scans.values()):
            self.without_scans.append(case.id)
            return replace(earlier, **labels)  # type: ignore[arg-type]
        try:
            inputs = digest(METHOD, {name: self.hashes.of(path) for name, path in files.items()}, mark)
        except OSError as error:
            raise InputError(
                f"{error.filename} cannot be opened ({error.strerror}).",
                "Put it back, or correct cohort.csv.",
            ) from error
        key = digest(inputs, corrections, asdict(self._settings), list(self._rules.items()))
        findings = self._cached(key, case) or self._computed(key, case, inputs)
        return PreparedCase(case.id, **labels, key=key, row_key=row_key, findings=findings)

    def _findings_path(self, key: str) -> Path:
        return arrays_path(self.folder, key).with_suffix(".json")

    def _cached(self, key: str, case: Case) -> Findings | None:
        with suppress(OSError, ValueError):
            findings = Findings(**json.loads(self._findings_path(key).read_bytes()))
            transforms = [self._study.transform_path(case, pair["sequence"]) for pair in findings.alignments]
            if all(path.is_file() for path in [arrays_path(self.folder, key), *transforms]):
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
