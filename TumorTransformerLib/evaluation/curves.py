"""The report's figures, as SVG whose text stays editable."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import precision_recall_curve, roc_curve

from .intervals import Estimate

Curves = Mapping[str, tuple[np.ndarray, np.ndarray]]
"""By name: which cases are positive, and each case's probability of it."""

# Told apart with colour blindness, and by their dashes on grey paper.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", "-.")
MOST_CURVES = 14
_CASES_A_BIN, _MOST_BINS = 15, 10
_THRESHOLDS = np.linspace(0.01, 0.99, 99)


def against_the_rest(labels: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]) -> Curves:
    curves = {name: (labels == index, probabilities[:, index]) for index, name in enumerate(classes)}
    return dict([(name, curve) for name, curve in curves.items() if 0 < curve[0].mean() < 1][:MOST_CURVES])


def roc_figure(curves: Curves) -> bytes:
    axes = _square("1 - specificity", "Sensitivity")
    axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    return _with_lines(axes, {name: roc_curve(*curve)[:2] for name, curve in curves.items()}, "lower right")


def precision_recall_figure(curves: Curves) -> bytes:
    axes = _square("Recall (sensitivity)", "Precision (PPV)")
    for rank, (positive, _) in enumerate(curves.values()):
        axes.axhline(positive.mean(), color=_COLOURS[rank % len(_COLOURS)], linestyle=":", linewidth=0.8)
    lines = {name: precision_recall_curve(*curve)[1::-1] for name, curve in curves.items()}
    return _with_lines(axes, lines, "best", drawstyle="steps-post")


def calibration_figure(curves: Curves) -> bytes:
    axes, lines = _square("Predicted probability", "Observed share"), {}
    axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for name, (positive, risks) in curves.items():
        bins = np.array_split(
            np.argsort(risks), np.clip(len(risks) // _CASES_A_BIN, 2, _MOST_BINS // min(len(curves), 2))
        )
        lines[name] = tuple(np.array([values[members].mean() for members in bins]) for values in (risks, positive))
    return _with_lines(axes, lines, "upper left", marker="o", markersize=4)


def net_benefit(positive: np.ndarray, risks: np.ndarray, thresholds: np.ndarray = _THRESHOLDS) -> np.ndarray:
    """True positives per case, less the false ones weighed by the threshold's odds."""
    acted = risks >= thresholds[:, None]
    return np.asarray(
        (acted & positive).mean(axis=1) - (acted & ~positive).mean(axis=1) * thresholds / (1 - thresholds)
    )


def decision_figure(curves: Curves) -> bytes:
    axes = _square("Threshold probability", "Net benefit")
    top = max((positive.mean() for positive, _ in curves.values()), default=1.0)
    axes.set_ylim(-0.15 * top, 1.1 * top)
    axes.axhline(0, color="0.7", linewidth=0.8)
    for rank, (positive, _) in enumerate(curves.values()):
        everyone = net_benefit(positive, np.ones(len(positive)))
        axes.plot(_THRESHOLDS, everyone, color=_COLOURS[rank % len(_COLOURS)], linestyle=":", linewidth=0.8)
    return _with_lines(
        axes, {name: (_THRESHOLDS, net_benefit(*curve)) for name, curve in curves.items()}, "upper right"
    )


def confusion_figure(counts: np.ndarray, classes: Sequence[str]) -> bytes:
    axes = Figure(figsize=(3.6, 3.4)).add_axes((0.32, 0.3, 0.66, 0.67))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    places, size = np.arange(len(classes)), min(10, 70 / len(classes))
    axes.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere((counts > 0) | (len(classes) <= MOST_CURVES)):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=size)
    names, slanted = [_short(name, 11) for name in classes], sum(map(len, classes)) > 24
    axes.set_xticks(
        places,
        names,
        parse_math=False,
        fontsize=min(size, 9),
        rotation=45 * slanted,
        ha="right" if slanted else "center",
    )
    axes.set_yticks(places, names, parse_math=False, fontsize=min(size, 9))
    axes.set(xlabel="Called", ylabel="Label", ylim=(len(classes) - 0.5, -0.5))
    return _svg(axes)


def loss_figure(losses: Sequence[Sequence[float]]) -> bytes:
    axes = _axes("Epoch", "Training loss")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    for fold in losses:
        axes.plot(range(1, len(fold) + 1), fold, color=_COLOURS[0], linewidth=1, alpha=0.7)
    return _svg(axes)


def difference_figure(differences: Mapping[str, Estimate], label: str) -> bytes:
    height = 0.9 + 0.3 * len(differences)
    axes = Figure(figsize=(6.0, height)).add_axes((0.36, 0.6 / height, 0.6, 1 - 0.7 / height))
    axes.axvline(0, color="0.7", linestyle=":")
    for row, estimate in enumerate(differences.values()):
        axes.plot(np.array([estimate.low, estimate.high], float), [row, row], color=_COLOURS[0])
        axes.plot(np.array([estimate.value], float), [row], "o", color=_COLOURS[0])
    axes.set_yticks(range(len(differences)), [_short(name) for name in differences], parse_math=False, fontsize=9)
    axes.set_xlabel(label, parse_math=False)
    axes.set_ylim(len(differences) - 0.5, -0.5)
    return _svg(axes)


def _axes(across: str, up: str) -> Axes:
    axes = Figure(figsize=(3.6, 3.4)).add_axes((0.2, 0.15, 0.76, 0.82))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(xlabel=across, ylabel=up)
    return axes


def _square(across: str, up: str) -> Axes:
    axes = _axes(across, up)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return axes


def _with_lines(axes: Axes, lines: Mapping[str, Sequence[np.ndarray]], corner: Any, **style: Any) -> bytes:
    drawn = [
        axes.plot(
            *points,
            color=_COLOURS[rank % len(_COLOURS)],
            linestyle=_DASHES[rank % len(_DASHES)],
            zorder=4 - rank / 99,
            **style,
        )[0]
        for rank, points in enumerate(lines.values())
    ]
    # The leading space keeps a name that begins with an underscore, which matplotlib would drop.
    names = [f" {_short(name)}" for name in lines]
    for text in (
        axes.legend(drawn, names, loc=corner, fontsize=8, ncols=1 + len(names) // 8).get_texts() if drawn else ()
    ):
        text.set_parse_math(False)
    return _svg(axes)


def _short(name: str, width: int = 28) -> str:
    return name if len(name) <= width else f"{name[: width - 1]}\N{HORIZONTAL ELLIPSIS}"


def _svg(axes: Axes) -> bytes:
    buffer = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "same"}):
        axes.figure.savefig(buffer, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return buffer.getvalue()
