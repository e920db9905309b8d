"""Which items of CLAIM (2024) and TRIPOD+AI (2024) a report answers. The topics are in our words, not theirs."""

from collections.abc import Collection

from .tables import Table

# Item, topic, the section that answers it, and what the author must still add.
_Item = tuple[str, str, str, str]
_ALL = "All of it"

_CLAIM: list[_Item] = [
    ("1-6", "Title, abstract, background, aims and design", "", _ALL),
    ("7-8", "Sources of data, and who was eligible", "", _ALL),
    ("9-10", "Preprocessing and the data's subsets", "Methods", ""),
    ("11", "De-identification", "", _ALL),
    ("12", "Missing data", "Cases", ""),
    ("13", "How the images were acquired", "", _ALL),
    ("14-18", "The reference standard, its annotators and their agreement", "", _ALL),
    ("19-20", "Partitions, and the level at which they are disjoint", "Methods", ""),
    ("21", "Intended sample size", "", _ALL),
    ("22", "The model", "Methods", "Cite the architecture's paper"),
    (
        "23-27",
        "Software, initial weights, training, model choice and ensembling",
        "Methods",
        "Any runs tried elsewhere",
    ),
    ("28-29", "Metrics and their uncertainty", "Methods", ""),
    ("30", "Robustness", "Subgroups", "Ablations, if you ran any"),
    ("31", "Explanations, and how they were checked", "Maps", ""),
    ("32", "Internal testing", "Results", ""),
    ("33", "External testing", "Results", "Where the outside cases came from"),
    ("34", "Trial registration", "", _ALL),
    ("35", "Numbers included and excluded", "Cases", "Exclusions before import"),
    ("36", "Demographics of each partition", "", _ALL),
    ("37-38", "Performance and its precision", "Results", ""),
    ("39", "Analysis of failures", "Maps", "A reader's view of the errors"),
    ("40-44", "Limits, implications, protocol, availability and funding", "", _ALL),
]
_TRIPOD: list[_Item] = [
    ("1-4", "Title, abstract, background and aims", "", _ALL),
    ("5-6", "Sources, dates, setting and eligibility", "", _ALL),
    ("7", "Preparation and quality checks", "Audit", ""),
    ("8", "The outcome, and who assessed it", "", _ALL),
    ("9", "Predictors", "Methods", "Why these sequences; who marked the lesions"),
    ("10", "Sample size", "", _ALL),
    ("11", "Missing data", "Cases", ""),
    ("12", "Analysis", "Methods", "Why this model"),
    ("13", "Class imbalance and recalibration", "Methods", ""),
    ("14", "Fairness", "", _ALL),
    ("15", "The output and its thresholds", "Methods", ""),
    ("16", "How development and evaluation data differ", "", _ALL),
    ("17-19", "Ethics, open science and patient involvement", "", _ALL),
    ("20", "Flow and characteristics of participants", "Cases", "Demographics, and exclusions before import"),
    ("21", "Numbers in each analysis", "Cases", ""),
    ("22", "The full model", "Settings", "How others can get the model folder"),
    ("23a", "Performance with intervals", "Results", ""),
    ("23b", "Differences between sites", "Subgroups", "Whether these groups are your sites"),
    ("24", "Updating the model", "", "Say that there was none, or describe it"),
    ("25-27", "Interpretation, limits and usability", "", _ALL),
]


def checklists(sections: Collection[str], external: bool) -> Table:
    """An item that this report does not answer falls to the author. An outside test does not describe the training."""
    unanswered = ("23-27", "32") if external else ("33",)
    rows = []
    for name, items in (("CLAIM", _CLAIM), ("TRIPOD+AI", _TRIPOD)):
        for item, topic, section, rest in items:
            answer = (section, rest) if section in sections and item not in unanswered else ("", _ALL)
            # A spreadsheet would take 1-6 for a date.
            rows.append([name, item.replace("-", "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}"), topic, *answer])
    return Table(["Checklist", "Item", "Topic", "Answered under", "The author must add"], rows)
