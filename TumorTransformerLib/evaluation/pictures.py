"""A case's picture with its map."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..learning.answers import BOX, Answer
from ..learning.maps import Maps
from ..study.prepared import Prepared, PreparedCase

_MOST_COLUMNS = 8


def case_picture(
    prepared: Prepared, case: PreparedCase, maps: Maps, classes: Sequence[str], answer: Answer, heading: str
) -> bytes:
    """The slice with the strongest evidence for the predicted class: each sequence plain, and under the map."""
    *images, lesion = prepared.arrays(case).astype(np.float32)
    called = answer.called()
    evidence = maps.evidence[called]
    key = int(np.unravel_index(evidence.argmax(), evidence.shape)[0])
    strength = np.clip(evidence[key] / max(float(evidence.max()), 1e-12), 0, 1)
    shares = maps.sequence_shares[called]
    shown = sorted(sorted(np.flatnonzero(prepared.present(case)), key=lambda index: -shares[index])[:_MOST_COLUMNS])
    spacing, alone = case.crop_grid.spacing_mm, len(images) == 1

    figure = Figure(figsize=(6.3, 3.6) if alone else (max(2.1 * len(shown), 4.6), 4.9))
    figure.subplots_adjust(left=0.03, right=0.97, bottom=0.02, top=0.84, wspace=0.04, hspace=0.04)
    certainty = "unreliable: unlike the training cases" if answer.unlike else f"{answer.model[called]:.0%}"
    figure.suptitle(f"{heading}\nevidence for {classes[called]} ({certainty})", fontsize=10, parse_math=False)
    pairs = figure.subplots(1, 2, squeeze=False) if alone else figure.subplots(2, len(shown), squeeze=False).T
    for (plain, mapped), index in zip(pairs, shown, strict=True):
        low, high = np.percentile(images[index], [0.5, 99.98])
        for axes in (plain, mapped):
            axes.imshow(images[index][key], cmap="gray", vmin=low, vmax=high, aspect=spacing[1] / spacing[2])
            axes.set_axis_off()
        if not alone:
            plain.set_title(f"{prepared.sequences[index]}: {shares[index]:.0%}", fontsize=10, parse_math=False)
        if lesion[key].max() > 0.5 > lesion[key].min() and (case.findings.box or not prepared.settings.whole_volume):
            plain.contour(lesion[key], [0.5], colors="#35c5d8", linewidths=0.7)
        if answer.extras.keys() >= set(BOX):
            _draw_box(plain, case, *(answer.extras[name] for name in BOX))
        mapped.imshow(strength, cmap="autumn", vmin=0, vmax=1, alpha=0.65 * strength, aspect=spacing[1] / spacing[2])
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def _draw_box(axes: Axes, case: PreparedCase, left: float, top: float, right: float, bottom: float) -> None:
    corners = [(left, top, 0), (right, top, 0), (right, bottom, 0), (left, bottom, 0), (left, top, 0)]
    _, rows, columns = case.crop_grid.index_of(corners).T
    axes.plot(columns, rows, color="#ffd23f", linewidth=1, scalex=False, scaley=False)
