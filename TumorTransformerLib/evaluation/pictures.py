"""A case's picture with its map."""

import io
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..learning.answers import BOX, Answer
from ..learning.maps import Maps
from ..study.prepared import Prepared, PreparedCase

_MOST_COLUMNS = 8
# In pixels.
_SIDE, _SIDE_ALONE, _GAP, _LINE, _LEAST_WIDTH = 200, 290, 10, 20, 430
_OUTLINE, _BOX_COLOUR = (53, 197, 216), "#ffd23f"
_RED, _TO_YELLOW = np.array([[255, 0, 0], [0, 255, 0]], np.float32)
_MOST_OPACITY = 0.65


def case_picture(
    prepared: Prepared, case: PreparedCase, maps: Maps, classes: Sequence[str], answer: Answer, heading: str
) -> bytes:
    """The slice with the strongest evidence for the predicted class: each sequence plain, and under the map."""
    *images, lesion = prepared.arrays(case)
    called, alone = answer.called(), len(images) == 1
    evidence, shares = maps.evidence[called], maps.sequence_shares[called]
    key = int(np.unravel_index(evidence.argmax(), evidence.shape)[0])
    shown = sorted(sorted(np.flatnonzero(prepared.present(case)), key=lambda index: -shares[index])[:_MOST_COLUMNS])
    side, size_mm = _SIDE_ALONE if alone else _SIDE, case.crop_grid.size_mm[:0:-1]
    width, height = np.maximum(np.rint(side * size_mm / size_mm.max()), 1).astype(int).tolist()

    def enlarged(volume: np.ndarray) -> np.ndarray:
        plane = Image.fromarray(volume[key].astype(np.float32))
        return np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR))

    strength = np.clip(enlarged(evidence) / max(float(evidence.max()), 1e-12), 0, 1)[..., None]
    heat, opacity = _RED + _TO_YELLOW * strength, _MOST_OPACITY * strength
    is_outlined = bool(case.findings.box) or not prepared.settings.whole_volume
    outline = _edge(enlarged(lesion) > 0.5) & is_outlined

    certainty = "unreliable: unlike the training cases" if answer.unlike else f"{answer.model[called]:.0%}"
    lines, columns = [heading, f"evidence for {classes[called]} ({certainty})"], 2 if alone else len(shown)
    top, across = _GAP + _LINE * (2 if alone else 3), columns * (side + _GAP) - _GAP
    full = 2 * _GAP + max(across, _LEAST_WIDTH, *(int(_font().getlength(line)) for line in lines))
    page = Image.new("RGB", (full, top + (height + _GAP) * (1 if alone else 2)), "white")
    draw = ImageDraw.Draw(page)
    for number, line in enumerate(lines):
        draw.text((full / 2, _GAP / 2 + number * _LINE), line, "black", _font(), "ma")
    for column, index in enumerate(shown):
        low, high = np.percentile(images[index].astype(np.float32), [0.5, 99.98]).tolist()
        grey = 255 * np.clip((enlarged(images[index]) - low) / max(high - low, 1e-12), 0, 1)[..., None]
        plain, mapped = (
            Image.fromarray(colours.astype(np.uint8))
            for colours in (np.where(outline[..., None], _OUTLINE, grey), grey + opacity * (heat - grey))
        )
        if answer.extras.keys() >= set(BOX):
            _draw_box(plain, case, *(answer.extras[name] for name in BOX))
        left = (full - across + side - width) // 2 + column * (side + _GAP)
        page.paste(plain, (left, top))
        page.paste(mapped, (left + side + _GAP, top) if alone else (left, top + height + _GAP))
        if not alone:
            title = f"{prepared.sequences[index]}: {shares[index]:.0%}"
            draw.text((left + width / 2, top - _LINE), title, "black", _font(), "ma")
    page.save(buffer := io.BytesIO(), "PNG", compress_level=2)
    return buffer.getvalue()


@cache
def _font() -> ImageFont.FreeTypeFont:
    """That of the report's other figures."""
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 14)


def _edge(inside: np.ndarray) -> np.ndarray:
    around = np.pad(inside, 1, "edge")
    return np.asarray(inside & ~(around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]))


def _draw_box(picture: Image.Image, case: PreparedCase, left: float, top: float, right: float, bottom: float) -> None:
    grid, corners = case.crop_grid, [(left, top, 0), (right, top, 0), (right, bottom, 0), (left, bottom, 0)]
    points = (grid.index_of(corners)[:, :0:-1] + 0.5) / grid.shape[:0:-1] * picture.size
    ImageDraw.Draw(picture).polygon(points.ravel().tolist(), outline=_BOX_COLOUR)
