"""The figures of the reading reports, as SVG."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from ..evaluation.metrics import Estimate

_COLOURS = {"Unaided": "#1f77b4", "Aided": "#e07b00", "Model alone": "#444444"}
_MARKERS = "osD"


def interval_figure(names: Sequence[str], series: Mapping[str, Sequence[Estimate]], quantity: str) -> bytes:
    """A line for each name, on which each series has a point with its interval."""
    figure = Figure(figsize=(7, 1.1 + 0.17 * (1 + len(series)) * len(names)), layout="constrained")
    axes = figure.subplots()
    for number, (title, estimates) in enumerate(series.items()):
        values, lows, highs = np.array([(each.value, each.low, each.high) for each in estimates], float).T
        heights = np.arange(len(names)) + 0.3 * (number - (len(series) - 1) / 2)
        colour = _COLOURS.get(title, "C0")
        axes.hlines(heights, lows, highs, color=colour, linewidth=1.2)
        axes.plot(values, heights, _MARKERS[number], color=colour, markersize=5, label=title)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel=f"{quantity}, with its 95% interval", ylim=(len(names) - 0.5, -0.5))
    axes.grid(axis="x", color="0.9")
    if len(series) > 1:
        figure.legend(loc="outside upper right", ncols=len(series), frameon=False)
    return _svg(figure)


def roc_figure(curves: Mapping[str, np.ndarray]) -> bytes:
    """Each entry is (curves, 2, points): one minus the specificity, and the sensitivity. Several get their mean."""
    figure = Figure(figsize=(4.6, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.75", linestyle=":")
    for marker, (title, own) in zip(_MARKERS, curves.items(), strict=False):
        for curve in own if len(own) > 1 else ():
            axes.plot(*curve, color=_COLOURS[title], linewidth=0.6, alpha=0.4)
        axes.plot(*own.mean(axis=0), color=_COLOURS[title], marker=marker, markersize=4, label=title)
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", aspect="equal")
    axes.legend(loc="lower right")
    return _svg(figure)


def _svg(figure: Figure) -> bytes:
    with io.BytesIO() as buffer:
        figure.savefig(buffer, format="svg", metadata={"Date": None})
        return buffer.getvalue()
