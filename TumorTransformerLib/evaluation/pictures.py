"""Figures for the report, and a case's picture with its map."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from ..learning.maps import Maps
from ..study.prepared import Prepared, PreparedCase

_MOST_COLUMNS = 8


def case_picture(prepared: Prepared, case: PreparedCase, maps: Maps, shown_class: int, title: str) -> bytes:
    """The slice with the strongest evidence: each sequence above, and under the map below."""
    *images, lesion = prepared.arrays(case).astype(np.float32)
    evidence = maps.evidence[shown_class]
    key = int(np.unravel_index(evidence.argmax(), evidence.shape)[0])
    strength = np.clip(evidence[key] / max(float(evidence.max()), 1e-12), 0, 1)
    shares = maps.sequence_shares[shown_class]
    shown = sorted(sorted(np.flatnonzero(prepared.present(case)), key=lambda index: -shares[index])[:_MOST_COLUMNS])
    spacing = case.crop_grid.spacing_mm

    figure = Figure(figsize=(max(2.1 * len(shown), 4.6), 4.9))
    figure.subplots_adjust(left=0.03, right=0.97, bottom=0.02, top=0.84, wspace=0.04, hspace=0.04)
    figure.suptitle(title, fontsize=10, parse_math=False)
    for (above, below), index in zip(figure.subplots(2, len(shown), squeeze=False).T, shown, strict=True):
        low, high = np.percentile(images[index], [0.5, 99.98])
        for axes in (above, below):
            axes.imshow(images[index][key], cmap="gray", vmin=low, vmax=high, aspect=spacing[1] / spacing[2])
            axes.set_axis_off()
        above.set_title(f"{prepared.sequences[index]}: {shares[index]:.0%}", fontsize=10, parse_math=False)
        if lesion[key].max() > 0.5 > lesion[key].min():
            above.contour(lesion[key], [0.5], colors="#35c5d8", linewidths=0.7)
        below.imshow(strength, cmap="autumn", vmin=0, vmax=1, alpha=0.65 * strength, aspect=spacing[1] / spacing[2])
    return _rendered(figure, "png")


def roc_figure(labels: np.ndarray, probabilities: Mapping[str, np.ndarray], classes: Sequence[str]) -> bytes:
    """With two classes a curve per model; with more, the first model's curve for each class against the rest."""
    if len(classes) == 2:
        curves = {name: (labels == 1, values[:, 1]) for name, values in probabilities.items()}
    else:
        first = next(iter(probabilities.values()))
        curves = {name: (labels == index, first[:, index]) for index, name in enumerate(classes)}
    curves = {name: curve for name, curve in curves.items() if curve[0].any() and not curve[0].all()}
    figure = Figure(figsize=(4.2, 4.0), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.75", linestyle=":")
    lines = [axes.plot(*roc_curve(*curve)[:2], zorder=99 - rank)[0] for rank, curve in enumerate(curves.values())]
    for text in axes.legend(lines, list(curves), loc="lower right", fontsize=9).get_texts():
        text.set_parse_math(False)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", aspect="equal")
    return _rendered(figure, "svg")


def loss_figure(losses: Sequence[Sequence[float]]) -> bytes:
    figure = Figure(figsize=(4.2, 4.0), layout="constrained")
    axes = figure.subplots()
    for fold in losses:
        axes.plot(range(1, len(fold) + 1), fold, color="C0", linewidth=1, alpha=0.7)
    axes.set(xlabel="Epoch", ylabel="Training loss, a line per fold")
    return _rendered(figure, "svg")


def _rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=100, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()
