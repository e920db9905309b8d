"""One page that shows a study before anything is trained on it."""

import base64
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..imaging.masks import MaskFile
from ..imaging.reading import read_grid, read_volume
from ..imaging.scaling import describe_rule, natural_order
from ..progress import Listener, in_parallel
from ..study.cases import Case
from ..study.marks import lesion_of
from ..study.memo import Memo
from ..study.store import OVERVIEW, Study
from .overview_tiles import SIDE, draw_tile
from .pages import write_page

MOST_TILES = 10_000

_UNMARKED_TILES_A_CLASS = 48
_MOST_LISTED = 500
_FAR = 4.0  # robust standard deviations of a logarithm
_LEAST_SPREAD = 0.15
_FEWEST_FOR_OUTLIERS = 8
_UNLABELLED = "unlabelled"


@dataclass(frozen=True)
class _Look:
    spacings: dict[str, list[float]]
    """In plane and between slices, for each sequence."""
    lesion_size: float | None = None
    tile: str = ""
    shown: str = ""
    fault: str = ""
    mask_reversed: bool | None = None
    """For a mask with its scan's voxels: whether the two are stored in different directions."""


def write_overview(study: Study, listener: Listener) -> Path:
    by_class: dict[str, list[Case]] = defaultdict(list)
    for case in study.cases:
        by_class[case.label or _UNLABELLED].append(case)
    by_class = dict(sorted(by_class.items(), key=lambda item: natural_order(item[0])))
    marked = [case for case in study.cases if case.is_marked]
    samples = [[case for case in cases if not case.is_marked][:_UNMARKED_TILES_A_CLASS] for cases in by_class.values()]
    pictured = {case.id for case in [*marked, *(case for sample in samples for case in sample)][:MOST_TILES]}
    memo = Memo(study.folder, "overview-1")
    found = in_parallel(
        lambda case: _remembered(memo, study, case, case.id in pictured), study.cases, listener, "Drawing the overview"
    )
    memo.save()
    looks = {case.id: look for case, look in zip(study.cases, found, strict=True)}
    outliers = _outliers(looks)
    flags = defaultdict(list)
    for name, text in [*((p.case, p.problem) for p in study.problems if p.effect == "review"), *outliers]:
        flags[name].append(text)
    write_page(
        study.folder / OVERVIEW,
        "overview.html",
        study=study,
        by_class=by_class,
        patients=lambda cases: len({case.patient or case.id for case in cases}),
        splits=[split for split in ("train", "val", "test") if any(case.split == split for case in study.cases)],
        marked=len(marked),
        sequences=[_sequence_row(study, name, by_class, found) for name in study.sequences],
        outliers=outliers,
        problems=sorted(study.problems, key=lambda problem: ("set aside", "review", "note").index(problem.effect)),
        most=_MOST_LISTED,
        side=SIDE,
        looks=looks,
        flags=flags,
        pictured=pictured,
    )
    return study.folder / OVERVIEW


def _remembered(memo: Memo, study: Study, case: Case, pictured: bool) -> _Look:
    mark = (case.segment, case.box_mm, case.point_mm, case.pixel_mm)
    question = (list(case.scans), study.reference_of(case), mark, pictured)
    try:
        return _Look(**memo.get(question, case.files, lambda: asdict(_look(study, case, pictured))))
    except InputError as error:
        return _Look({}, fault=str(error))


def _look(study: Study, case: Case, pictured: bool) -> _Look:
    grids = {name: read_grid(path) for name, path in case.scans.items()} if pictured or study.has_geometry else {}
    spacings = {
        name: [case.pixel_mm or 0]
        if grid.shape[0] == 1
        else [float(grid.spacing_mm.min()), float(grid.spacing_mm.max())]
        for name, grid in grids.items()
        if study.has_geometry and (grid.shape[0] > 1 or case.pixel_mm)
    }
    if not pictured:
        return _Look(spacings)
    mask = MaskFile.read(case.mask) if case.mask else None
    lesion, shown = lesion_of(case, mask, grids, study.reference_of(case))
    grid, size, is_reversed = grids[shown], None, None
    if lesion is not None and lesion.kind != "point" and shown in spacings:
        size = float(lesion.bounds(grid.axes)[1].max()) * (spacings[shown][0] if grid.shape[0] == 1 else 1)
    if mask is not None and mask.grid.matches(grid):
        is_reversed = mask.grid.canonical()[1:] != grid.canonical()[1:]
    tile = base64.b64encode(draw_tile(read_volume(case.scans[shown]), lesion)).decode()
    return _Look(spacings, size, tile, shown, mask_reversed=is_reversed)


def _sequence_row(study: Study, name: str, by_class: dict[str, list[Case]], looks: list[_Look]) -> dict[str, object]:
    missing = Counter(case.label or _UNLABELLED for case in study.cases if name not in case.scans)
    spacings = [look.spacings[name] for look in looks if name in look.spacings]
    return {
        "name": name,
        "scaling": describe_rule(study.scaling[name]),
        "count": len(study.cases) - missing.total(),
        "missing": ", ".join(
            f"{missing[label]} of {len(by_class[label])} {label}" for label in by_class if missing[label]
        ),
        "pixel": _spread([spacing[0] for spacing in spacings]),
        "slice": _spread([spacing[1] for spacing in spacings if len(spacing) > 1]),
    }


def _spread(values: list[float]) -> str:
    if not values:
        return ""
    low, middle, high = (f"{value:.3g}" for value in np.quantile(values, [0, 0.5, 1]))
    return middle if low == high else f"{middle} ({low} to {high})"


def _outliers(looks: dict[str, _Look]) -> list[tuple[str, str]]:
    measures: dict[str, dict[str, float]] = defaultdict(dict)
    for case, look in looks.items():
        if look.lesion_size:
            measures["Its lesion's longest side"][case] = look.lesion_size
        for name, spacing in look.spacings.items():
            for what, value in zip(("pixel size", "slice spacing"), spacing, strict=False):
                measures[f"The {what} of {name}"][case] = value
    found = [(case, look.fault) for case, look in looks.items() if look.fault]
    ways = Counter(look.mask_reversed for look in looks.values())
    if ways[True] <= ways[False]:
        doubt = (
            "Its mask is stored in another direction than its scan, unlike the others. Check that it is not mirrored."
        )
        found += [(case, doubt) for case, look in looks.items() if look.mask_reversed]
    for what, values in measures.items():
        logs = np.log(list(values.values()))
        middle = np.median(logs)
        spread = max(1.4826 * np.median(np.abs(logs - middle)), _LEAST_SPREAD)
        found += [
            (case, f"{what} is {value:.3g} mm; the median is {np.exp(middle):.3g} mm.")
            for (case, value), distance in zip(values.items(), np.abs(logs - middle), strict=True)
            if distance > _FAR * spread and len(values) >= _FEWEST_FOR_OUTLIERS
        ]
    return found
