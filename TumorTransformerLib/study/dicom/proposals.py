"""Which series is which sequence: a proposal for the whole cohort, from descriptions, tags and contrast timing."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from .decisions import Rule
from .headers import b_value, number, seconds
from .stacks import Stack, description

_RULES = {
    "": r"\b(mip|sub|subtract\w*|eadc|exponential|fa|field ?map\w*|b1|b0 (map|ns)|cal|calibration|bolus|mrcp|tof)\b",
    "ADC": r"adc\b|apparent diff",
    "DWI": r"dwi|diff|\btrace|\bdti\b",
    "T1": r"t1 ?w? flair",
    "FLAIR": r"flair|dark fluid",
    "STIR": r"\b(stir|tirm)\b",
    "SWI": r"\b(swi|swan|t2 ?star)\b",
    "T2": r"t2|haste|ssfse",
    "PD": r"\bpdw?\b",
}
_T1 = r"t1|vibe|lava|thrive|mprage|spgr|bravo|vibrant|dixon|twist|dyn|dce|dual ?echo"
_DYNAMIC = r"dyn|dce|twist|perf|multi ?phase"
_PHASES = {
    "arterial": r"\bart(erial|eriell\w*|ery)?\b",
    "venous": r"\b(ven|venous|venoes|portal|pv|pvp)\b",
    "hepatobiliary": r"\b(hbp|hepatobiliary)\b",
    "delayed": r"\b(delay\w*|late|equilibrium)\b",
}
_BEFORE = r"\bpre(?!p|s)|\b(nativ\w*|plain|unenhanced|non ?con\w*|without|wo)\b"
_AFTER = r"\bpost|\+ ?c\b|\bc ?\+|\b(gd|gad\w*|km|ce|contrast|t1 ?ce?)\b"
_DIXON = {
    "in_phase": r"\b(in ?phase|ip)\b|\bin$",
    "out_phase": r"\b(opp(osed)?|out( of)? ?phase|op|oop)\b",
    "fat": r"\bf$|\bfat\b(?! ?s)",
}
_FAT_SATURATED = r"\b(fs|fat ?sat|spair|spir)\b"
# Seconds after the injection at which each phase of an abdominal protocol ends.
_PHASE_ENDS = {"pre": 0, "arterial": 50, "venous": 110, "delayed": math.inf}
_FAT_SHIFT_HZ_PER_TESLA = 147
_MOST_PHASES = 6
_TIMES_OF_A_LONG_SERIES = (0, 30, 60, 120, 240)
_MOST_PARTS = 16
_RARE = 0.2


def mark_phases(stacks: Sequence[Stack]) -> None:
    """Number the phases of one exam's dynamic series, whether they were stored as one series or as many."""
    families = defaultdict(list)
    for stack in stacks:
        others = tuple(item for item in stack.parts.items() if item[0] != "phase")
        series = stack.header["SeriesInstanceUID"] if "phase" in stack.parts else ""
        families[series, _plain_description(stack), _weighting(stack), others, stack.plane].append(stack)
    for (series, *_), members in families.items():
        if not series:
            times = {stack.seconds for stack in members}
            fewest = 2 if re.search(_DYNAMIC, _words(members[0])) else 3
            if _weighting(members[0]) not in ("T1", "CT") or None in times or not fewest <= len(times) == len(members):
                continue
            members.sort(key=lambda stack: stack.seconds or 0)
        timings = [_timing(stack) for stack in members]
        for rank, (stack, timing) in enumerate(zip(members, timings, strict=True), 1):
            stack.parts, stack.phases = stack.parts | {"phase": str(rank)}, len(members)
            stack.timing = timing if all(timings) and len(set(timings)) == len(timings) else ""
            if (
                stack.seconds is not None
                and members[0].seconds is not None
                and members[-1].seconds != members[0].seconds
            ):
                stack.delay_s = stack.seconds - members[0].seconds


def kind_of(stack: Stack) -> str:
    """What stacks of different exams share when they are the same thing: a row of series.csv."""
    parts = [f"{what} {value}" for what, value in stack.parts.items() if what != "phase"]
    if stack.phases:
        parts.append(f"{stack.timing} by timing" if stack.timing else f"phase {stack.parts['phase']} of {stack.phases}")
    elif _has_agent(stack):
        parts.append("with contrast")
    # Some makers give an ADC map, and every b-value's series, the description of the scan that it came from.
    if (weighting := _weighting(stack)) == "DWI" and "b" not in stack.parts and b_value(stack.header) is not None:
        parts.append(f"b {b_value(stack.header):g}")
    elif weighting == "ADC" and "adc" not in _words(stack):
        parts.append("ADC")
    title = _plain_description(stack) or f"{weighting or stack.header.get('Modality')} without description"
    return " | ".join([title, stack.plane, *parts])


def propose(exams: Sequence[Sequence[Stack]]) -> list[Rule]:
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    counts: Counter[str] = Counter()
    phase_names = _phase_names(exams)
    for stacks in exams:
        has_phases = any(_phase_word(stack) for stack in stacks)
        names = [_name(stack, has_phases, phase_names) for stack in stacks]
        if not any(names) and len(stacks) <= _MOST_PARTS:
            names = [_unrecognised(stack) for stack in stacks]
        kinds = {kind_of(stack): name for stack, name in zip(stacks, names, strict=True)}
        counts.update(kinds.keys())
        for kind, name in kinds.items():
            votes[kind][name] += 1
    proposed = {kind: names.most_common(1)[0][0] for kind, names in votes.items()}
    spread: Counter[str] = Counter()
    for kind, name in proposed.items():
        spread[name] += counts[kind]
    # What few patients have cannot be learnt from, and that it was ordered may give the diagnosis away.
    proposed = {kind: name if spread[name] >= _RARE * len(exams) else "" for kind, name in proposed.items()}
    return [Rule(kind, name, name, counts[kind]) for kind, name in proposed.items()]


def _plain_description(stack: Stack) -> str:
    """Siemens writes each phase's time into its description."""
    return re.sub(r"[_ ]?TT=[\d.]+s", "", description(stack.header))


def _words(stack: Stack) -> str:
    text = f"{_plain_description(stack)} {stack.parts.get('type', '')}"
    return re.sub(r"[^a-z0-9+]+", " ", text.casefold().replace("t2*", "t2star")).strip()


def _weighting(stack: Stack) -> str | None:
    """Empty for what is known to be of no use, and None for what is not known."""
    header, words = stack.header, _words(stack)
    types = set(header.get("ImageType", "").split("\\"))
    if types & {"P", "PHASE", "SUB", "SUBTRACTION", "MIP", "PROJECTION IMAGE", "FIELD_MAP"} or re.search(
        _RULES[""], words
    ):
        return ""
    if header.get("Modality") != "MR":
        return {"CT": "CT", "PT": "PET"}.get(header.get("Modality", ""))
    if "ADC" in types:
        return "ADC"
    if named := next((name for name, pattern in _RULES.items() if re.search(pattern, words)), None):
        return named
    if "b" in stack.parts or b_value(header):
        return "DWI"
    echo, repetition = number(header, "EchoTime") or 0, number(header, "RepetitionTime") or 0
    if re.search(_T1, words) or (0 < echo <= 30 and 0 < repetition <= 900):
        return "T1"
    if echo >= 70 and repetition >= 1500:
        return "FLAIR" if (number(header, "InversionTime") or 0) > 1500 else "T2"
    return "T1" if _phase_word(stack) or "phase" in stack.parts else None


def _name(stack: Stack, has_phases: bool, phase_names: dict[str, str]) -> str:
    weighting, words, parts = _weighting(stack), _words(stack), dict(stack.parts)
    if not weighting or "volume" in parts:
        return ""
    name = weighting
    if weighting == "DWI":
        b = b_value(stack.header)
        is_computed = re.search(r"calc|computed|synth|cdwi", f"{words} {stack.header.get('ImageType', '').lower()}")
        name = "DWI_calc" if is_computed and "b" not in parts else "DWI" if b is None else f"DWI_b{b:g}"
    elif weighting == "T2" and re.search(_FAT_SATURATED, words):
        name = "T2_fs"
    elif weighting in ("T1", "CT"):
        dixon = _dixon(stack) if weighting == "T1" else ""
        if dixon == "fat" or (dixon and (stack.phases or _phase_word(stack))):
            return ""
        if dixon:
            name = dixon
            parts.pop("TE", None)
        elif phase := _contrast_phase(stack, has_phases, phase_names):
            name = phase if weighting == "T1" else f"CT_{phase.removeprefix('DCE_')}"
        elif stack.phases:
            return ""
        elif _is_enhanced(stack):
            name = "T1c" if weighting == "T1" else "CT_contrast"
    if stack.phases and weighting not in ("T1", "CT"):
        if stack.phases > _MOST_PHASES:
            return ""
        name += f"_{parts['phase']}"
    return name + (f"_TE{parts['TE']}" if "TE" in parts else "") + _plane_suffix(stack)


def _unrecognised(stack: Stack) -> str:
    """Not its description, which would travel with the model."""
    parts = [value if what == "type" else f"{what}{value}" for what, value in stack.parts.items()]
    name = "_".join([stack.header.get("Modality", "scan"), *parts]).replace(" ", "_") + _plane_suffix(stack)
    return "" if "volume" in stack.parts else name


def _plane_suffix(stack: Stack) -> str:
    return "" if stack.plane == "axial" else f"_{stack.plane[:3]}"


def _dixon(stack: Stack) -> str:
    for text in (_words(stack), stack.header.get("ImageType", "").lower().replace("_", " ").replace("\\", " / ")):
        if name := next((name for name, pattern in _DIXON.items() if re.search(pattern, text)), None):
            return name
    echo_ms, tesla = number(stack.header, "EchoTime"), number(stack.header, "MagneticFieldStrength")
    if "TE" in stack.parts and echo_ms and echo_ms < 7 and tesla:
        return "in_phase" if math.cos(math.tau * echo_ms / 1000 * _FAT_SHIFT_HZ_PER_TESLA * tesla) > 0 else "out_phase"
    return ""


def _contrast_phase(stack: Stack, has_phases: bool, phase_names: dict[str, str]) -> str:
    if stack.phases:
        return stack.timing or phase_names.get(kind_of(stack), "")
    return _phase_word(stack) or ("pre" if has_phases and not _is_enhanced(stack) else "")


def _phase_word(stack: Stack) -> str:
    return next((name for name, pattern in _PHASES.items() if re.search(pattern, _words(stack))), "")


def _has_agent(stack: Stack) -> bool:
    return stack.header.get("ContrastBolusAgent", "").casefold() not in ("", "no", "none", "0")


def _is_enhanced(stack: Stack) -> bool:
    words = _words(stack)
    return not re.search(_BEFORE, words) and (_has_agent(stack) or re.search(_AFTER, words) is not None)


def _timing(stack: Stack) -> str:
    injected = seconds(stack.header, "ContrastBolusStartTime")
    if injected is None or stack.seconds is None:
        return "" if _has_agent(stack) else "pre"
    return next(name for name, end in _PHASE_ENDS.items() if stack.seconds - injected <= end)


def _phase_names(exams: Sequence[Sequence[Stack]]) -> dict[str, str]:
    """The commonest dynamic protocol sets the phases. Any other gives those of its own that are nearest in time."""
    protocols: dict[str, dict[int, list[Stack]]] = defaultdict(lambda: defaultdict(list))
    for stack in (stack for stacks in exams for stack in stacks):
        if stack.phases and not stack.timing and _weighting(stack) in ("T1", "CT") and not _dixon(stack):
            protocols[re.sub(r"phase \d+ of", "", kind_of(stack))][int(stack.parts["phase"])].append(stack)
    names: dict[str, str] = {}
    wanted: list[float | None] = []
    for phases in sorted(protocols.values(), key=lambda phases: -len(phases[1])):
        delays = {rank: _median([stack.delay_s for stack in stacks]) for rank, stacks in sorted(phases.items())}
        known = {rank: delay for rank, delay in delays.items() if delay is not None}
        if not wanted:
            ranks = list(delays)
            if len(ranks) > _MOST_PHASES:
                nearest = {_nearest(known, time) for time in _TIMES_OF_A_LONG_SERIES} if known else ()
                ranks = sorted(nearest or ranks[:: math.ceil(len(ranks) / _MOST_PHASES)])
            wanted, chosen = [delays[rank] for rank in ranks], dict(enumerate(ranks, 1))
        elif known and None not in wanted:
            times = dict(enumerate((time or 0 for time in wanted), 1))
            pairs = {at: _nearest(known, time) for at, time in times.items()}
            chosen = {
                at: rank
                for at, rank in pairs.items()
                if _nearest(times, known[rank]) == at and abs(known[rank] - times[at]) <= max(15, times[at] / 4)
            }
        else:
            chosen = dict(enumerate(delays, 1)) if len(delays) == len(wanted) else {}
        names |= {kind_of(phases[rank][0]): f"DCE_{at}" for at, rank in chosen.items()}
    return names


def _nearest(times: dict[int, float], time: float) -> int:
    return min(times, key=lambda key: abs(times[key] - time))


def _median(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None
