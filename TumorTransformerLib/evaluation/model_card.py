"""The page that travels with a model. Like the model, it names no case."""

import re

from ..files import write_bytes
from ..learning.runs import MODEL_CARD
from .audit import Audit
from .methods_text import versions
from .metrics import TITLES
from .report_tables import EXTRA_TITLES
from .scores import Scores

_MARKUP = re.compile(r"([\\`*\[\]<>|&$~#]|(?<!\w)_|_(?!\w))")


def write_model_card(scores: Scores, audit: Audit, verdict: str, methods: list[str]) -> None:
    model, network = scores.model, vars(scores.model.recipe.network)
    figures = {TITLES[m]: x for m, x in scores.estimates["model"].items()}
    figures |= {EXTRA_TITLES[m]: x for m, x in scores.extras.items()}
    holds = "It holds no image, case ID or path. It holds hashes of its training images, to know those patients again."
    if network.get("prompt", "none") != "none":
        images = (
            "images of single training patients"
            if network["references"] == "patients"
            else "averages of several patients' images"
        )
        holds = f"It holds {images}, to make its prompts, and hashes of its training images. It holds no ID or path."
    limits = [
        "These figures come from its own cohort. Run `tumor-transformer evaluate` on yours before you rely on it.",
        "Its probabilities assume the class frequencies above.",
        "A kind of lesion that it never learned still gets one of its classes. "
        + (
            "Cases that look unusual are flagged, but not all are noticed."
            if model.novelty
            else "It had too few cases to flag unusual ones."
        ),
        *(_plain(finding.text) for finding in audit.findings),
    ]
    sections = [
        f"# {model.title}",
        "For research only, not for diagnosis.",
        "## Use",
        "    tumor-transformer predict THIS_FOLDER STUDY OUT",
        _plain(f"It reads {', '.join(model.scaling)}, and gives the probabilities of {', '.join(model.classes)}."),
        holds,
        "## Performance",
        _plain(verdict),
        "\n".join(["| Metric | Value (95% interval) |", "|---|---|", *(f"| {m} | {x} |" for m, x in figures.items())]),
        "## Data and training",
        *map(_plain, methods),
        "## Limits",
        "\n".join(f"- {limit}" for limit in limits),
        f"Model {model.identity}. " + ", ".join(f"{name} {number}" for name, number in versions().items()) + ".",
    ]
    write_bytes(model.folder / MODEL_CARD, ("\n\n".join(sections) + "\n").encode())


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\1", " ".join(text.split()))
