"""The BI-RADS-US paper's rule set: from ticked findings to a category. It is not the ACR's."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import InputError, listing
from ..study.ordered_categories import BIRADS


@dataclass(frozen=True)
class Finding:
    title: str
    major: bool = False


FINDINGS = {
    "round": Finding("Round"),
    "irregular": Finding("Irregular", major=True),
    "not_parallel": Finding("Not parallel to the skin", major=True),
    "blurred": Finding("Blurred margin"),
    "angular": Finding("Angular margin"),
    "microlobulated": Finding("Microlobulated margin"),
    "spiculated": Finding("Spiculated margin", major=True),
    "uneven_echo": Finding("Uneven echo, microcalcifications"),
    "attenuation": Finding("Posterior attenuation", major=True),
    "distortion": Finding("Distorted surrounding tissue"),
    "ducts": Finding("Duct changes"),
    "skin": Finding("Skin thickened or retracted"),
    "oedema": Finding("Oedema, echogenic surroundings"),
}


def birads_category(findings: Iterable[str]) -> str:
    """The highest category that applies. With no suspicious finding it is 3."""
    found = set(findings)
    if unknown := sorted(found - FINDINGS.keys()):
        raise InputError(f"The rule set has no finding {listing(unknown)}.", f"Choose from {listing(FINDINGS, 20)}.")
    majors = sum(FINDINGS[name].major for name in found)
    by_majors = (0, 2, 3)[min(majors, 2)]
    return BIRADS[max(min(len(found), 4), by_majors)]
