"""How often the rule set gives the radiologists' category from BrEaST's descriptors.

python -m benchmarks.birads_rules BREAST_FOLDER
"""

import sys
import tempfile

import numpy as np
from sklearn.metrics import cohen_kappa_score, confusion_matrix, roc_auc_score

import TumorTransformerLib as library
from TumorTransformerLib.imaging.masks import MaskFile
from TumorTransformerLib.reading.rules import birads_category
from TumorTransformerLib.study.cases import Case
from TumorTransformerLib.study.ordered_categories import BIRADS


def described_findings(cells: dict[str, str]) -> set[str]:
    """BrEaST has no column for orientation, distortion or duct changes."""
    present = {
        "round": cells["Shape"] == "round",
        "irregular": cells["Shape"] == "irregular",
        "blurred": "indistinct" in cells["Margin"],
        **{margin: margin in cells["Margin"] for margin in ("angular", "microlobulated", "spiculated")},
        "uneven_echo": cells["Echogenicity"] in ("heterogeneous", "complex cystic/solid")
        or cells["Calcifications"] == "in a mass",
        "attenuation": cells["Posterior_features"] in ("shadowing", "combined"),
        "skin": cells["Skin_thickening"] == "yes",
        "oedema": cells["Halo"] == "yes",
    }
    return {name for name, found in present.items() if found}


def orientation(case: Case) -> set[str]:
    _, height, width = MaskFile.read(case.mask).lesion(case.segment).mask.grid.shape
    return {"not_parallel"} if height >= width else set()


def main(source: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cases = [case for case in library.import_study(source, folder).cases if case.label in BIRADS]
        upright = [orientation(case) for case in cases]
    theirs = np.array([BIRADS.index(case.label) for case in cases])
    malignant = [case.others["pathology"] == "malignant" for case in cases]
    print(f"{len(cases)} lesions of categories 3 to 5. The radiologists' AUC: {roc_auc_score(malignant, theirs):.3f}")
    for title, extras in (("Descriptors alone", [set()] * len(cases)), ("With the mask's orientation", upright)):
        findings = [described_findings(case.others) | extra for case, extra in zip(cases, extras, strict=True)]
        ours = np.array([BIRADS.index(birads_category(each)) for each in findings])
        print(
            f"{title}: the same in {(ours == theirs).sum()} ({(ours == theirs).mean():.1%}), within one step in "
            f"{(abs(ours - theirs) <= 1).mean():.1%}, higher in {(ours > theirs).sum()}, lower in "
            f"{(ours < theirs).sum()}; quadratic kappa {cohen_kappa_score(theirs, ours, weights='quadratic'):.3f}; "
            f"malignancy AUC {roc_auc_score(malignant, ours):.3f}\n{confusion_matrix(theirs, ours)}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
