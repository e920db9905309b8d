"""From a user's files and table to a checked study."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from ..errors import InputError, Problem, listing
from ..imaging.intensities import looks_like_ct
from ..imaging.masks import MaskFile
from ..imaging.reading import NOTABLE_SKEW_DEGREES, read_grid, read_volume
from ..imaging.scaling import natural_order, propose_rules, with_overrides
from ..progress import Listener, in_parallel
from . import pictures
from .cases import KNOWN_COLUMNS, Case, label_key, text_key
from .columns import holds_images, is_mask_name, read_cohort_table
from .dicom import tree
from .folders import read_folders
from .marks import lesion_of
from .memo import Memo
from .public import breast, lld_mmri, medmnist, mrnet
from .sources import Cohort, Request
from .store import Study, cases_from_rows
from .unpacking import unpack

MOST_SEQUENCES = 100

_NEARLY_ALL = 0.9
_ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tar.gz", ".tgz", ".iso")


@dataclass
class _Checked:
    cases: list[Case] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    on_mask_grid: list[str] = field(default_factory=list)
    pixel_mm: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class _Examined:
    segments: list[str]
    on_mask_grid: list[str]
    skew_degrees: dict[str, float]
    pixel_mm: dict[str, float]
    faults: dict[str, tuple[str, str]]
    """The problem and remedy, for each sequence that cannot hold the lesion as its reference."""


def read_source(request: Request) -> Cohort:
    """Rows for whichever kind of source this is."""
    source = request.source
    if source.name.lower().endswith(_ARCHIVES) and source.is_file():
        raise InputError(f"{source} is an archive.", "Unpack it, and import the folder.")
    for layout in (medmnist, mrnet, breast, lld_mmri, tree, pictures):
        if layout.recognises(source):
            return layout.read(request)  # type: ignore[no-any-return]
    return read_folders(request) if source.is_dir() else _read_table(request)


def cases_of(cohort: Cohort, request: Request) -> tuple[list[Case], list[Problem]]:
    """Cases whose files each hold one scan or mask."""
    sequences = sorted(cohort.sequences, key=natural_order)
    if len(sequences) > MOST_SEQUENCES:
        raise InputError(
            f"{request.source} has {len(sequences)} sequence names ({listing(sequences, 4)}); "
            f"the limit is {MOST_SEQUENCES}.",
            "Give a sequence the same file name in every case.",
        )
    cases, refused = cases_from_rows(cohort.rows, cohort.lines, sequences, request.source.parent)

    memo = Memo(request.study, "volumes-1")

    def opened(case: Case) -> tuple[list[Case], list[Problem]]:
        try:
            return unpack(
                replace(case, segment=case.segment or request.segment or "") if case.mask else case, request, memo
            )
        except InputError as error:
            return [], [error.about(case.id)]

    results = in_parallel(opened, cases, request.listener, "Opening files")
    memo.save()
    problems = cohort.problems + refused + [problem for _, found in results for problem in found]
    return [case for found, _ in results for case in found], problems


def of_classes(cases: list[Case], classes: Sequence[str], listener: Listener) -> tuple[list[Case], list[Problem]]:
    """Keep these classes and the unlabelled cases."""
    wanted = {label_key(name): name.strip() for name in ("", *classes)}
    found = {label_key(case.label) for case in cases}
    if absent := [name for key, name in wanted.items() if key and key not in found]:
        listener(f"No case is of class {listing(absent)}; the classes are {listing(sorted(found - {''}))}.")
    kept = [case for case in cases if label_key(case.label) in wanted]
    return kept, [
        Problem(case.id, f"Its class, {case.label}, was not asked for.", "Add it to --classes to use it.", "set aside")
        for case in cases
        if label_key(case.label) not in wanted
    ]


def build_study(
    folder: Path,
    cases: list[Case],
    problems: list[Problem],
    reference: str | None,
    scaling: Mapping[str, str],
    listener: Listener,
) -> Study:
    """Check every header and mask, and settle the reference sequence and the intensity rules."""
    present = Counter(name for case in cases for name in case.scans)
    chosen = _named_sequence(reference, list(present)) if reference and cases else None
    memo = Memo(folder, "checks-3")
    checks = in_parallel(lambda case: _check(case, chosen, memo), cases, listener, "Checking cases")
    usable, repeated = _with_unique_ids([case for check in checks for case in check.cases])
    problems = problems + [problem for check in checks for problem in check.problems] + repeated
    present = Counter(name for case in usable for name in case.scans)
    names = sorted(present, key=natural_order)
    chosen = chosen if chosen in present else _best_reference(present, checks)
    rules = with_overrides(
        propose_rules(names, [name for name in names if _is_ct(name, usable, memo)]), scaling if names else {}
    )
    memo.save()
    return Study(folder, chosen or "", rules, usable, problems)


def _read_table(request: Request) -> Cohort:
    source = request.source
    if request.labels:
        raise InputError(
            "A cohort table holds its own labels.", "Leave out --labels, and name the column with --label."
        )
    table = read_cohort_table(source, request.label)
    paths = [column for column in table.columns if column not in KNOWN_COLUMNS and holds_images(table, column)]
    if masks := [column for column in paths if is_mask_name(column)]:
        raise InputError(
            f"The column {masks[0]} of {source} looks like masks.",
            "Call it `mask`, with a row per lesion; or rename it, if it is a sequence.",
        )
    if not paths:
        raise InputError(
            f"No column of {source} holds paths of scans.",
            "Add a column per sequence, or give the folder of cases as SOURCE and this table as --labels.",
        )
    return Cohort(paths, table.rows, table.lines)


def _best_reference(present: Counter[str], checks: list[_Checked]) -> str:
    """The sequence that the masks were drawn on; or else the sharpest of those that nearly all cases have."""
    drawn_on = Counter(name for check in checks for name in check.on_mask_grid)

    def merit(name: str) -> tuple[int, bool, float, int]:
        pixel_mm = statistics.median(check.pixel_mm[name] for check in checks if name in check.pixel_mm)
        return drawn_on[name], present[name] >= _NEARLY_ALL * max(present.values()), -round(pixel_mm, 1), present[name]

    return max(sorted(present, key=natural_order), key=merit, default="")


def _named_sequence(name: str, sequences: list[str]) -> str:
    for sequence in sequences:
        if text_key(sequence) == text_key(name):
            return sequence
    raise InputError(f"There is no sequence {name}.", f"Choose the reference from {listing(sequences)}.")


def _check(case: Case, reference: str | None, memo: Memo) -> _Checked:
    question = (list(case.scans), bool(case.label), case.segment, case.box_mm, case.point_mm)
    try:
        found = _Examined(**memo.get(question, case.files, lambda: asdict(_examine(case))))
    except InputError as error:
        return _Checked(problems=[error.about(case.id)])
    # Until the reference is settled, any sequence may be the one that holds the lesion.
    anchors = [reference] if reference in case.scans else list(case.scans)
    if all(anchor in found.faults for anchor in anchors):
        return _Checked(problems=[InputError(*found.faults[anchors[0]]).about(case.id)])
    remedy = "Its crops are resampled with anatomy in place."
    notes = [
        Problem(case.id, f"The axes of {name} are {degrees:.2g} degrees from perpendicular.", remedy, "note")
        for name, degrees in found.skew_degrees.items()
        if degrees > NOTABLE_SKEW_DEGREES
    ]
    return _Checked(_separated(case, found.segments), notes, found.on_mask_grid, found.pixel_mm)


def _examine(case: Case) -> _Examined:
    grids = {name: read_grid(path) for name, path in case.scans.items()}
    mask = MaskFile.read(case.mask) if case.mask else None
    segments = [segment.name for segment in mask.segments] if mask else []
    on_mask_grid = [name for name, grid in grids.items() if mask and mask.grid.matches(grid)]
    faults: dict[str, tuple[str, str]] = {}
    # A mask on a sequence's own grid lies in that sequence's space, whichever is the reference.
    for anchor in on_mask_grid[:1] or grids:
        try:
            for lesion_case in _separated(case, segments):
                lesion_of(lesion_case, mask, grids, anchor)
        except InputError as error:
            faults |= dict.fromkeys(grids if on_mask_grid else [anchor], (error.problem, error.remedy))
    skews = {name: grid.skew_degrees for name, grid in grids.items()}
    pixels = {name: float(grid.spacing_mm.min()) for name, grid in grids.items()}
    return _Examined(segments, on_mask_grid, skews, pixels, faults)


def _separated(case: Case, segments: list[str]) -> list[Case]:
    """With no diagnosis to assign, each segment is a lesion of its own."""
    if case.label or case.segment or len(segments) < 2:
        return [case]
    return [replace(case, id=f"{case.id}_{name}", segment=name, patient=case.patient or case.id) for name in segments]


def _with_unique_ids(cases: list[Case]) -> tuple[list[Case], list[Problem]]:
    counts = Counter(text_key(case.id) for case in cases)
    clash = InputError("A segment of another case would get the same ID.", "Give each lesion a row of its own.")
    return (
        [case for case in cases if counts[text_key(case.id)] == 1],
        [clash.about(case.id) for case in cases if counts[text_key(case.id)] > 1],
    )


def _is_ct(sequence: str, cases: list[Case], memo: Memo) -> bool:
    for path in (case.scans[sequence] for case in cases if sequence in case.scans):
        with suppress(InputError):
            return memo.get("CT", [path], partial(_file_is_ct, path))
    return False


def _file_is_ct(path: Path) -> bool:
    return bool(looks_like_ct(read_volume(path)))
