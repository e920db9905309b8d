"""An annotation's page: how its cases were settled, and how well its readers agreed."""

import numpy as np

from .behaviour import KAPPA_NOTE
from .consensus import SETTLED_BY, Consensus
from .figures import interval_figure
from .kappa import band
from .page import Page, Row, Section, shown
from .ratings import agreement_of


def annotation_page(consensus: Consensus) -> Page:
    pack, verdicts, counts = consensus.round.pack, list(consensus.verdicts.values()), consensus.counts()
    scale = pack.scale
    ratings = np.array(
        [
            [scale.number_of(v.votes[name].category) if name in v.votes else -1 for v in verdicts]
            for name in pack.readers
        ]
    )
    patients = np.unique([item.patient for item in consensus.round.items.values()], return_inverse=True)[1]
    found = agreement_of(pack.readers, ratings, patients, scale)

    pairs: list[Row] = [
        {"Readers": " and ".join(pair.readers), "Cases": pair.cases, "Kappa": pair.kappa}
        | ({"Linear": pair.linear, "Quadratic": pair.quadratic} if scale.ordered else {})
        for pair in found.pairs
    ]
    drawn = {"Kappa": [pair.linear if scale.ordered else pair.kappa for pair in found.pairs]}
    quantity = "Linearly weighted kappa" if scale.ordered else "Cohen's kappa"
    figure = interval_figure([str(row["Readers"]) for row in pairs], drawn, quantity) if pairs else None
    settling: list[Row] = [{"Status": SETTLED_BY[s], "Cases": n, "Share": n / len(verdicts)} for s, n in counts.items()]
    reads: list[Row] = [{"Reader": name, "Read": n, "Unread": len(verdicts) - n} for name, n in found.ratings.items()]
    verdict = f"{sum(bool(each.category) for each in verdicts)} of {len(verdicts)} cases are settled."
    if found.fleiss_kappa.value is not None:
        verdict += f" Fleiss's kappa is {shown(found.fleiss_kappa)}: {band(found.fleiss_kappa.value)} agreement."
    rule = f"A case is settled when {consensus.round.majority} of {len(pack.readers)} readers give one category"
    rule += ", and as many draw their box on one lesion." if pack.boxes else "."
    return Page(
        "Annotation",
        verdict,
        [f"{rule} The rest goes to a referee, who sees the readers' answers and may see the pathology."],
        [],
        [
            Section("settling", "How cases were settled", settling),
            Section("pairs", "Agreement of pairs: Cohen's kappa", pairs, KAPPA_NOTE, figure),
            Section("reads", "Reads", reads, "An unread case is left out of every kappa."),
        ],
    )


def rating_rows(consensus: Consensus) -> list[Row]:
    """A row per case and a column per reader, as `agreement` takes them."""
    readers = consensus.round.pack.readers
    heading = "case" + "_" * any(name.casefold() == "case" for name in readers)
    return [
        {heading: consensus.round.items[code].cases[0]}
        | {name: verdict.votes[name].category if name in verdict.votes else "" for name in readers}
        for code, verdict in consensus.verdicts.items()
    ]
