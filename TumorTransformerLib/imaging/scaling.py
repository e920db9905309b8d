"""The rule by which each sequence's intensities become multiples of normal tissue.

A rule is `tissue`, `adc`, `ct`, a number to divide by, or the name of the sequence whose tissue
level it shares.
"""

import re
from collections.abc import Mapping, Sequence

from ..errors import InputError, listing

TISSUE, ADC, CT = "tissue", "adc", "ct"

# Names of the members of one acquisition. The first pattern marks the member that sets the scale.
_SERIES = (
    (
        re.compile(r"\b(pre|precontrast|plain|native|unenhanced|baseline)\b"),
        re.compile(
            r"\b(dce|dyn|dynamic|post|postcontrast|arterial|art|venous|portal|pv|pvp|delay|delayed"
            r"|equilibrium|transitional|hepatobiliary|hbp)\b|\b(phase|ph) \d|^c [avp]$"
        ),
    ),
    (re.compile(r"\b(in phase|inphase)\b"), re.compile(r"\b(out|out of|opp|opposed) ?phase\b")),
)
_OWN_SCALE = re.compile(r"\b(sub|subtraction|flair|dwi|t 2)\b")


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts `DCE_9` before `DCE_10`."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name.casefold())]


def propose_rules(sequences: Sequence[str], in_hounsfield: Sequence[str] = ()) -> dict[str, str]:
    words = {name: " ".join(re.findall(r"[^\W\d_]+|\d+", name.casefold())) for name in sequences}
    rules = dict.fromkeys(sorted(sequences, key=natural_order), TISSUE)
    for name in rules:
        if name in in_hounsfield or "ct" in words[name].split():
            rules[name] = CT
        elif re.search(r"adc(map)?\b", words[name]):
            rules[name] = ADC
    for first, later in _SERIES:
        free = [name for name in rules if rules[name] == TISSUE and not _OWN_SCALE.search(words[name])]
        members = [name for pattern in (first, later) for name in free if pattern.search(words[name])]
        rules |= {name: members[0] for name in members if name != members[0]}
    return rules


def with_overrides(rules: Mapping[str, str], overrides: Mapping[str, str]) -> dict[str, str]:
    """Apply a user's choices, spelt in any letter case, and check the result."""
    names = {name.casefold(): name for name in rules}
    result = dict(rules)
    for name, rule in overrides.items():
        if name.casefold() not in names:
            raise InputError(f"There is no sequence {name} to scale.", f"Choose from {listing(rules)}.")
        name, rule = names[name.casefold()], str(rule).strip().casefold()
        if rule in (TISSUE, ADC, CT) or fixed_unit(rule):
            result[name] = rule
        elif rule in names:
            result[name] = TISSUE if names[rule] == name else names[rule]
        else:
            raise InputError(
                f"{name} cannot be scaled by '{rule}'.",
                f"Give {TISSUE}, {ADC}, {CT}, a positive number, or another sequence's name.",
            )
    for name, rule in result.items():
        if (baseline := baseline_of(name, result)) and result.get(baseline) != TISSUE:
            raise InputError(
                f"{name} takes its scale from {rule}, which is not scaled by its own tissue.",
                f"Scale {rule} by '{TISSUE}', or give {name} another rule.",
            )
    return result


def baseline_of(name: str, rules: Mapping[str, str]) -> str | None:
    """The sequence whose tissue level scales this one, which may be itself. None for fixed units."""
    rule = rules[name]
    return name if rule == TISSUE else None if rule in (ADC, CT) or fixed_unit(rule) else rule


def fixed_unit(rule: str) -> float | None:
    return float(rule) or None if re.fullmatch(r"\d*\.?\d+(e-?\d{1,2})?", rule) else None


def describe_rule(rule: str) -> str:
    fixed = {TISSUE: "by nearby normal tissue", ADC: "in ADC units", CT: "in Hounsfield units"}
    return fixed.get(rule) or (f"divided by {rule}" if fixed_unit(rule) else f"like {rule}")
