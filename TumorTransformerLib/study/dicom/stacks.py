"""From the files of one series to the volumes in it: a b-value, echo or phase each."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...errors import InputError
from ...files import digest
from .headers import Header, b_value, number, numbers, seconds
from .placement import Placement, has_place, levels, place

_LOCALIZER = re.compile(r"locali[sz]er|scout|survey|topogram|(?<![a-z])(loc|3.?pl(ane)?)(?![a-z])", re.IGNORECASE)
_FEWEST_SLICES = 2
_SAME_PLANE = 0.01

_Parts = dict[str, str]
_Split = tuple[_Parts, list[Header]]


@dataclass
class Stack:
    """One volume. It keeps a single slice's header, so that a whole cohort's stacks fit in memory."""

    header: Header
    parts: _Parts
    """What tells it from the rest of its series, such as `{"b": "800"}`."""
    key: str
    """Changes with any of its files."""
    seconds: float | None
    placement: Placement | InputError
    phases: int = 0
    """How many phases its dynamic series has."""
    delay_s: float | None = None
    """The time since the first of those."""
    timing: str = ""
    """Its contrast phase, where the time of injection tells it."""

    @property
    def name(self) -> str:
        """For messages and choices, such as `series 6, b 800`."""
        return ", ".join([series_name(self.header), *(f"{what} {value}" for what, value in self.parts.items())])

    @property
    def plane(self) -> str:
        normal = np.cross(*np.reshape(numbers(self.header, "ImageOrientationPatient"), (2, 3)))
        return ("sagittal", "coronal", "axial")[int(np.abs(normal).argmax())]


@dataclass
class Series:
    stacks: list[tuple[Stack, list[Header]]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def series_name(header: Header) -> str:
    return f"series {header.get('SeriesNumber', '').lstrip('0') or 0}"


def description(header: Header) -> str:
    return str(header.get("SeriesDescription") or header.get("ProtocolName") or "")


def split_series(headers: Sequence[Header]) -> Series:
    series, title = Series(), f"{series_name(headers[0])} ({description(headers[0]) or 'no description'})"
    frames = _frames(headers)
    usable = [frame for frame in frames if has_place(frame) and "LOCALIZER" not in frame.get("ImageType", "")]
    groups = [group for group in _by_plane(usable) if len({f["ImagePositionPatient"] for f in group}) >= _FEWEST_SLICES]
    if reason := _reason_to_skip(frames, groups):
        series.skipped.append(f"{title}, {reason}")
        return series
    # A scout picture stored with the volume is a small minority of its series.
    groups = [group for group in groups if 4 * len(group) >= max(map(len, groups))]
    if left := len(frames) - sum(map(len, groups)):
        series.skipped.append(f"{left} localizer or damaged image{'s' * (left > 1)} in {title}")
    for slab, group in enumerate(groups, 1):
        parts = {"slab": str(slab)} if len(groups) > 1 else {}
        try:
            splits = list(_split(parts, group))
        except InputError as error:
            series.stacks.append((_stack(parts, group, error), group))
            continue
        series.stacks += [(_stack(parts, members), members) for parts, members in splits]
    return series


def _stack(parts: _Parts, frames: list[Header], fault: InputError | None = None) -> Stack:
    times = [time for frame in frames if (time := seconds(frame)) is not None]
    key = digest([(frame["path"], frame["stamp"], frame["frame"]) for frame in frames])
    try:
        placement = fault or place(frames)
    except InputError as error:
        placement = error
    return Stack(frames[0], parts, key, min(times, default=None), placement)


def _frames(headers: Sequence[Header]) -> list[Header]:
    """A frame each, without the second copy of a file that was exported twice."""
    frames: dict[object, Header] = {}
    for header in headers:
        listed: list[Header] = header.pop("frames", [{}])
        for index, own in enumerate(listed):
            frame = header | own | {"frame": index}
            frames.setdefault(tuple(value for name, value in frame.items() if name not in ("path", "stamp")), frame)
    return list(frames.values())


def _reason_to_skip(frames: list[Header], groups: list[list[Header]]) -> str:
    first = frames[0]
    if _LOCALIZER.search(description(first)) or all("LOCALIZER" in frame.get("ImageType", "") for frame in frames):
        return "a localizer"
    if "MOSAIC" in first.get("ImageType", ""):
        return "a mosaic, which must first be converted with dcm2niix"
    if "Rows" not in first or first.get("SamplesPerPixel", "1") != "1":
        return "not a scan"
    if not groups:
        return "not a stack of slices"
    return "a localizer" if len(groups) > 2 and max(map(len, groups)) < len(frames) / 2 else ""


def _by_plane(frames: list[Header]) -> list[list[Header]]:
    exact = defaultdict(list)
    for frame in frames:
        exact[tuple(frame[name] for name in ("ImageOrientationPatient", "PixelSpacing", "Rows", "Columns"))].append(
            frame
        )
    groups: list[tuple[np.ndarray, list[Header]]] = []
    for texts, members in exact.items():
        plane = np.array("\\".join(texts).split("\\"), float)
        near = next((group for other, group in groups if np.abs(other - plane).max() < _SAME_PLANE), None)
        if near is None:
            groups.append((plane, members))
        else:
            near += members
    return [group for _, group in groups]


def _split(parts: _Parts, frames: list[Header]) -> Iterator[_Split]:
    """Divide by one attribute after another, for as long as two slices share a position."""
    level = levels(frames)
    if level.max() + 1 == len(frames):
        yield parts, frames
        return
    for what, value_of in (("type", _kinds(frames)), ("b", b_value), ("TE", lambda frame: number(frame, "EchoTime"))):
        if len(groups := _grouped(frames, value_of)) > 1:
            for value, members in groups.items():
                yield from _split(parts | {what: value if isinstance(value, str) else f"{value:g}"}, members)
            return
    for what, volumes in (("phase", _in_time(frames, level)), ("volume", _ranked(frames, level, _stored_order))):
        if volumes:
            yield from ((parts | {what: str(rank)}, members) for rank, members in enumerate(volumes, 1))
            return
    raise InputError(
        "Several of its slices share a position, and nothing tells them apart.",
        "Export it again, complete and with its acquisition times.",
    )


def _kinds(frames: list[Header]) -> Callable[[Header], str]:
    """Magnitude, phase, water, fat and so on: the words of a frame's image type that not all frames have."""
    kinds = [frame.get("ImageType", "").split("\\") for frame in frames]
    common = set(kinds[0]).intersection(*kinds)
    return lambda frame: " ".join(w for w in frame.get("ImageType", "").split("\\") if w not in common) or "plain"


def _grouped(frames: list[Header], value_of: Callable[[Header], float | str | None]) -> dict[float | str, list[Header]]:
    """In order of value. Empty unless every frame has one."""
    groups = defaultdict(list)
    for frame in frames:
        if (value := value_of(frame)) is None:
            return {}
        groups[value].append(frame)
    return dict(sorted(groups.items()))


def _in_time(frames: list[Header], level: np.ndarray) -> list[list[Header]]:
    # A number that all slices of a phase share still sorts them when a slice is missing.
    for value_of in (_numbered("TemporalPositionIdentifier"), seconds, _numbered("AcquisitionNumber")):
        groups = list(_grouped(frames, value_of).values())
        if groups and all(level.max() / 2 < levels(group).max() == len(group) - 1 for group in groups):
            return groups
    return _ranked(frames, level, seconds) or _ranked(frames, level, _numbered("TriggerTime"))


def _numbered(keyword: str) -> Callable[[Header], float | None]:
    return lambda frame: number(frame, keyword)


def _stored_order(frame: Header) -> float:
    return float((number(frame, "InstanceNumber") or 0) * 1e6 + frame["frame"])


def _ranked(frames: list[Header], level: np.ndarray, value_of: Callable[[Header], float | None]) -> list[list[Header]]:
    """The first at each position, the second, and so on. Empty unless every position has as many, in a clear order."""
    values = [value_of(frame) for frame in frames]
    counts, pairs = set(Counter(level.tolist()).values()), list(zip(level.tolist(), values, strict=True))
    if None in values or len(counts) > 1 or len(set(pairs)) < len(pairs):
        return []
    order, count = sorted(range(len(frames)), key=lambda index: pairs[index]), counts.pop()
    return [[frames[index] for index in order[rank::count]] for rank in range(count)]
