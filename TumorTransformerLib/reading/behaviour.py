"""What the model did to readers: their agreement, changes of mind, obedience and time."""

from collections.abc import Iterator

import numpy as np

from .figures import interval_figure
from .intervals import DIFFERENCE, SHARE, over_patients, over_sparse_reads
from .kappa import band, fleiss, pairs_of
from .page import Row, Section
from .reads import UNKNOWN, Reads

KAPPA_NOTE = "Bands end at 0.2, 0.4, 0.6, 0.8 and 1. Intervals are over patients, for these very readers."


def agreement_sections(reads: Reads) -> list[Section]:
    if len(reads.counted) < 2:
        return []
    count = len(reads.scale.categories)
    unaided, aided = (fleiss(answers, reads.patients, count) for answers in reads.paired)
    estimates = {"Unaided": over_patients(unaided).skewed_estimate(), "Aided": over_patients(aided).skewed_estimate()}
    overall: list[Row] = [
        {"Reading": name, "Kappa": each, "Band": band(each.value)} for name, each in estimates.items()
    ]
    overall.append({"Reading": "Change", "Kappa": over_patients(aided - unaided).estimate(DIFFERENCE), "Band": ""})

    before, after = (pairs_of(reads.counted_names, a, reads.patients, count, reads.scale.ordered) for a in reads.paired)
    kinds = ["linear", "quadratic"] if reads.scale.is_graded else ["kappa"]
    names = [" and ".join(pair.readers) for pair in before]
    rows: list[Row] = [{"Readers": name, "Lesions": pair.cases} for name, pair in zip(names, before, strict=True)]
    for kind in kinds:
        for row, first, second in zip(rows, before, after, strict=True):
            row[f"{kind.capitalize()} unaided"] = getattr(first, kind)
            row[f"{kind.capitalize()} aided"] = getattr(second, kind)
    series = {name: [getattr(p, kinds[0]) for p in pairs] for name, pairs in (("Unaided", before), ("Aided", after))}
    figure = interval_figure(names, series, "Cohen's kappa" if kinds == ["kappa"] else "Linearly weighted kappa")
    shared = "Readers who all see the same suggestion agree more whether it is right or wrong."
    return [
        Section("fleiss", "Agreement of all readers: Fleiss's kappa", overall, f"{KAPPA_NOTE} {shared}"),
        Section("pairs", "Agreement of pairs: Cohen's kappa", rows, "On the lesions that both read both ways.", figure),
    ]


def changes_section(reads: Reads) -> Section:
    rows: list[Row] = []
    for name, own in _readers_then_all(reads):
        first, second = reads.paired[:, own]
        read = first != UNKNOWN
        moves = {"Up": second > first, "Down": second < first} if reads.scale.ordered else {"Changed": second != first}
        if (known := reads.labels != UNKNOWN).any():
            moves["Wrong to right"] = known & (first != reads.labels) & (second == reads.labels)
            moves["Right to wrong"] = known & (first == reads.labels) & (second != reads.labels)
        counts = {"Lesions": read, "Unchanged": first == second, **moves}
        rows.append({"Reader": name} | {title: int((read & where).sum()) for title, where in counts.items()})
    return Section("changes", "Changes of category", rows, "From the unaided to the aided read. Right is the label.")


def crossings_section(reads: Reads) -> Section:
    """For BI-RADS, the changes across 3 | 4a: those that start or spare a biopsy."""
    # Pathology speaks here even where a panel is the reference, unless the categories are about something else.
    by_pathology = reads.design.outcome_from_pathology or (reads.scale.is_birads and (reads.malignant != UNKNOWN).any())
    truth = reads.malignant if by_pathology else reads.outcomes
    yes, no = ("Malignant", "Benign") if by_pathology else ("Truly positive", "Truly negative")
    moves = {"To positive": (0, 1), "To negative": (1, 0), "Stayed positive": (1, 1), "Stayed negative": (0, 0)}
    rows: list[Row] = []
    for name, own in _readers_then_all(reads) if reads.calls.any() else ():
        answers = reads.paired[:, own]
        for title, (before, after) in moves.items():
            moved = (answers[0] != UNKNOWN) & (reads.calls[answers[0]] == before) & (reads.calls[answers[1]] == after)
            sick, well = (int((moved & (truth == side)).sum()) for side in (1, 0))
            share = (sick if after else well) / (sick + well) if sick + well else None
            rows.append(
                {"Reader": name, "Call": title, "Reads": int(moved.sum()), yes: sick, no: well, "Share right": share}
            )
    negative = [name for name in reads.scale.categories if name not in reads.design.positive]
    border = f"{negative[-1]} | {reads.design.positive[0]}" if rows and reads.scale.ordered else "the positive call"
    note = "The share is of the aided calls, among the lesions whose truth is known."
    return Section(
        "crossings", f"Changes across {border}, against {'pathology' if by_pathology else 'the label'}", rows, note
    )


def following_section(reads: Reads) -> Section:
    first, second = reads.paired
    # A reader who already said the same cannot be seen to follow.
    kinds = [("category", reads.labels, reads.suggested, first, second)]
    if reads.calls.any() and len(reads.scale.categories) > 2:
        kinds.append(("call", reads.outcomes, reads.calls[reads.suggested], reads.calls[first], reads.calls[second]))
    rows: list[Row] = []
    for kind, truth, suggested, unaided, aided in kinds:
        differed = (first != UNKNOWN) & (truth != UNKNOWN) & (unaided != suggested)
        situations = {f"Wrong {kind}": differed & (suggested != truth)}
        if kind == "category" and len(reads.scale.categories) > 2:
            situations["Wrong category, where the reader had been right"] = differed & (unaided == truth)
        situations[f"Right {kind}"] = differed & (suggested == truth)
        for title, among in situations.items() if (truth != UNKNOWN).any() else ():
            followed = among & (aided == suggested)
            mean = over_sparse_reads([reads.share(*own) for own in zip(followed, among, strict=True)])
            counts = {"Reads": int(among.sum()), "Followed": int(followed.sum())}
            rows.append({"Suggestion": title, **counts, "Mean share of readers": mean.skewed_estimate(SHARE)})
    note = (
        "Only reads whose unaided answer differed from the suggestion. A category is judged by the label, and a "
        "positive or negative call by the reference. Intervals are over readers and patients, "
        "or over patients alone if that is wider. There is none where a reader met the situation in only one patient."
    )
    return Section("following", "How often a suggestion was followed", rows, note)


def completeness_section(reads: Reads) -> Section:
    rows: list[Row] = []
    for number, reader in enumerate(reads.readers):
        unaided, aided = (reads.answers[:, number] != UNKNOWN).sum(axis=1).tolist()
        both = reads.both[number]
        medians = np.median(reads.seconds[:, number, both], axis=1).tolist() if both.any() else (None, None)
        rows.append(
            {
                "Reader": reader,
                "Lesions": len(reads.codes),
                "Read unaided": unaided,
                "Read aided": aided,
                "Read both ways": int(both.sum()),
                "In the results": "yes" if number in reads.counted else "no: too few reads",
                "Median seconds unaided": medians[0],
                "Median seconds aided": medians[1],
            }
        )
    note = "A reader is scored on the lesions read both ways. An unread lesion is never wrong, and never negative."
    return Section("reads", "Reads and reading time", rows, note)


def _readers_then_all(reads: Reads) -> Iterator[tuple[str, slice]]:
    yield from ((name, slice(number, number + 1)) for number, name in enumerate(reads.counted_names))
    if len(reads.counted) > 1:
        yield "All readers", slice(None)
