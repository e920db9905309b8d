"""Training curves, drawn as they grow."""

from collections.abc import Sequence
from itertools import pairwise

import qt

_WIDTH, _HEIGHT, _LEFT, _MARGIN = 400, 170, 44, 20


class Curves:
    def __init__(self) -> None:
        self.widget = qt.QLabel()
        self.widget.visible = False
        self.losses: Sequence[Sequence[float]] = []

    def show(self, losses: Sequence[Sequence[float]]) -> None:
        """A line per fold, the newest strongest."""
        if losses == self.losses:
            return
        self.losses, values = losses, [loss for fold in losses for loss in fold]
        self.widget.visible = bool(values)
        if not values:
            return
        low, high, epochs = min(values), max(values), max(map(len, losses))
        right, bottom = _WIDTH - _MARGIN, _HEIGHT - _MARGIN
        picture = qt.QPixmap(_WIDTH, _HEIGHT)
        picture.fill(qt.QColor("white"))
        painter = qt.QPainter(picture)
        painter.setRenderHint(qt.QPainter.Antialiasing)
        painter.setPen(qt.QColor("#55616e"))
        painter.drawLine(_LEFT, _MARGIN, _LEFT, bottom)
        painter.drawLine(_LEFT, bottom, right, bottom)
        painter.drawText(_LEFT, 14, "Training loss, a line per fold")
        painter.drawText(4, _MARGIN + 10, f"{high:.2f}")
        painter.drawText(4, bottom, f"{low:.2f}")
        painter.drawText(right - 64, _HEIGHT - 5, f"epoch {epochs}")
        for number, fold in enumerate(losses, 1):
            painter.setPen(qt.QColor("#1f77b4" if number == len(losses) else "#a9c8e0"))
            points = [
                (
                    _LEFT + round((right - _LEFT) * at / max(1, epochs - 1)),
                    bottom - round((bottom - _MARGIN) * (loss - low) / (high - low or 1)),
                )
                for at, loss in enumerate(fold)
            ][:: 1 + len(fold) // _WIDTH]
            for start, end in pairwise(points):
                painter.drawLine(*start, *end)
        painter.end()
        self.widget.setPixmap(picture)
