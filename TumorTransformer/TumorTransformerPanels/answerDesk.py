"""What a reader and a referee both have: a pack's case in the views, a box to draw, and a key for each category."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import qt

from TumorTransformerLib.reading.images import fitted_box
from TumorTransformerLib.reading.pack import Box, Pack, Suggestion

from . import controls, desktop
from .markupEditor import MarkupEditor
from .packCase import PackCase
from .panel import Part
from .session import Session
from .viewer import Viewer

_BUTTONS_IN_A_ROW = 5


class AnswerDesk(Part):
    def __init__(self, session: Session, viewer: Viewer, pack: Pack, stop: Callable[[], None]) -> None:
        super().__init__(session)
        self.viewer, self.pack = viewer, pack
        self.case: PackCase | None = None
        self.widget = controls.form()
        self.editor = MarkupEditor(self.widget, session.guarded(self._onEdited))
        self.heading, self.status = controls.label(), controls.label()
        self.heading.setStyleSheet("font-weight: bold")
        self.previous = self.button("◀", self._then(partial(self.step, -1)), "The previous case (Page Up)")
        self.next = self.button("▶", self._then(partial(self.step, 1)), "The next case (Page Down)")
        self.stop = self.button("Stop for now", stop, "Everything is already saved.")
        self.drawAgain = self.button("Draw the box again", self._drawAgain, "Click two opposite corners of the lesion.")
        self.overlays = controls.on(qt.QCheckBox("Show marks"), "clicked()", session.changed)
        self.overlays.checked = True
        self.toMarker = self.button("Go to the lesion", self._goToMarker)
        self.page = controls.number(1, 1, 1, session.changed)
        self.page.prefix = "Page of views "

        keys = dict(zip(pack.categories, pack.scale.keys, strict=False))
        self.choices = {name: self._choice(name, keys.get(name, "")) for name in pack.categories}
        buttons = list(self.choices.values())
        width = _BUTTONS_IN_A_ROW if max(map(len, pack.categories)) < 8 else 2
        self.pad = controls.form(
            controls.row(self.drawAgain, self.overlays, self.toMarker, self.page),
            *(controls.row(*buttons[first : first + width]) for first in range(0, len(buttons), width)),
        )
        actions = {"PgUp": self.previous, "PgDown": self.next} | {key: self.choices[name] for name, key in keys.items()}
        self._shortcuts = [self._shortcut(key, button) for key, button in actions.items()]

    def step(self, by: int) -> None:
        raise NotImplementedError

    def choose(self, category: str) -> None:
        raise NotImplementedError

    def keepBox(self, box: Box | None) -> None:
        raise NotImplementedError

    def redraw(self) -> None:
        """Show things as they stand, by way of `showCase` or `showNothing`."""
        raise NotImplementedError

    def lay(self, *widgets: Any) -> None:
        bar = controls.row(self.previous, self.next, self.heading, stretched=2)
        for widget in (bar, self.status, *widgets, self.stop):
            self.widget.layout().addRow(widget)

    def showCase(self, code: str, category: str, box: Box | None, suggestion: Suggestion | None = None) -> None:
        self._enableKeys(True)
        if self.case is None or self.case.code != code:
            # Cleared first: if this case cannot be read, the last one must not be answered in its place.
            self.showNothing()
            self.case = PackCase(self.pack, code, suggestion)
            with controls.quiet(self.page):
                self.page.maximum, self.page.value = self.case.pages, 1
        self.case.show(self.viewer, self.page.value - 1, self.overlays.checked)
        if self.pack.boxes and self.editor.node is None:
            self.showBox(box)
        self.pad.visible, self.drawAgain.visible, self.page.visible = True, self.pack.boxes, self.case.pages > 1
        self.overlays.visible = self.case.hasOverlays
        self.toMarker.visible = bool(self.case.marker) and min(self.case.grid.shape) > 1
        for name, button in self.choices.items():
            button.checked = name == category

    def showBox(self, box: Box | None) -> None:
        if box is None:
            self.editor.placeBox()
        else:
            low, high = np.reshape(box, (2, 3))
            self.editor.showBox((low + high) / 2, high - low)

    def showNothing(self) -> None:
        self._enableKeys(True)
        self.editor.remove()
        self.viewer.clear()
        self.case, self.pad.visible = None, False

    def save(self) -> None:
        self.editor.flush()

    def leave(self) -> None:
        self.editor.remove()
        self._enableKeys(False)

    def close(self) -> None:
        self.showNothing()
        self.leave()
        self.widget.hide()
        for each in (*self._shortcuts, self.widget):
            each.deleteLater()

    def _then(self, action: Callable[[], None]) -> Callable[[], None]:
        """An edit in hand is stored before the action, and the result is shown after it."""

        def act() -> None:
            try:
                self.save()
                action()
            finally:
                self.session.changed()

        return act

    def _choice(self, category: str, key: str) -> Any:
        text = category.replace("&", "&&") + f"  [{key}]" * bool(key)
        button = self.button(text, self._then(partial(self.choose, category)), primary=True)
        button.checkable = True
        return button

    def _shortcut(self, key: str, button: Any) -> Any:
        shortcut = qt.QShortcut(qt.QKeySequence(key), desktop.mainWindow() or self.widget)
        # A key that is held down must not answer the cases that follow.
        shortcut.autoRepeat = shortcut.enabled = False
        return controls.on(shortcut, "activated()", partial(self._press, button))

    def _press(self, button: Any) -> None:
        if self.case or button in (self.previous, self.next):
            button.click()

    def _enableKeys(self, enabled: bool) -> None:
        for shortcut in self._shortcuts:
            shortcut.enabled = enabled

    def _goToMarker(self) -> None:
        if self.case and self.case.marker:
            self.viewer.jumpTo(self.case.marker)

    def _drawAgain(self) -> None:
        self.keepBox(None)
        self.editor.remove()
        self.session.changed()

    def _onEdited(self, box: np.ndarray) -> None:
        assert self.case
        fitted = None
        try:
            fitted = fitted_box(box.tolist(), self.case.grid)
        finally:
            # A box that is refused also ends the one before it, which is no longer on screen.
            self.keepBox(fitted)
            if fitted is None:
                self.editor.remove()
            self.session.changed()
