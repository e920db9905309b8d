"""Small widgets. Users' text is always shown as plain text."""

import html
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import ctk
import qt

from . import desktop

Action = Callable[[], None]


@contextmanager
def quiet(widget: Any) -> Iterator[None]:
    """What a panel sets itself is not the user's doing."""
    before = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(before)


def on(widget: Any, signal: str, action: Action) -> Any:
    widget.connect(signal, lambda: action())
    return widget


def label(text: str = "") -> Any:
    widget = qt.QLabel(text)
    widget.setTextFormat(qt.Qt.PlainText)
    widget.setWordWrap(True)
    widget.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
    # A long path must not widen the whole module panel.
    widget.setMinimumWidth(40)
    return widget


def setText(widget: Any, text: str) -> None:
    """An empty label takes no room."""
    widget.text, widget.visible = text, bool(text)


def tooltip(text: str) -> str:
    return f"<p>{html.escape(text)}</p>" if text else ""


def button(text: str, action: Action, tip: str = "", primary: bool = False) -> Any:
    widget = qt.QPushButton(text)
    widget.toolTip = tooltip(tip)
    if primary:
        widget.setStyleSheet("QPushButton { font-weight: bold; padding: 6px; }")
    return on(widget, "clicked()", action)


def choice(items: Iterable[str] = (), action: Action | None = None, editable: bool = False) -> Any:
    widget = qt.QComboBox()
    widget.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
    widget.setMinimumContentsLength(8)
    widget.setEditable(editable)
    widget.addItems(list(items))
    return on(widget, "currentIndexChanged(int)", action) if action else widget


def offer(combo: Any, items: Iterable[str], current: str | None = None) -> None:
    """Replace the choices, keeping the current one if it is still among them."""
    items, current = list(items), combo.currentText if current is None else current
    with quiet(combo):
        if items != [combo.itemText(number) for number in range(combo.count)]:
            combo.clear()
            combo.addItems(items)
        if current in items:
            combo.setCurrentIndex(items.index(current))
        if combo.editable and combo.currentText != current:
            combo.setEditText(current)


def field(placeholder: str = "") -> Any:
    widget = qt.QLineEdit()
    widget.setPlaceholderText(placeholder)
    return widget


def number(low: int, high: int, value: int, action: Action | None = None) -> Any:
    widget = qt.QSpinBox()
    widget.setRange(low, high)
    widget.setValue(value)
    return on(widget, "valueChanged(int)", action) if action else widget


def slider(value: int, action: Action, low: int = 0, high: int = 100) -> Any:
    widget = qt.QSlider(qt.Qt.Horizontal)
    widget.setRange(low, high)
    widget.setValue(value)
    return on(widget, "valueChanged(int)", action)


def row(*widgets: Any, stretched: int | None = None) -> Any:
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for position, widget in enumerate(widgets):
        layout.addWidget(widget, int(stretched in (None, position)))
    return holder


def form(*rows: Any, into: Any = None) -> Any:
    """Each row is a widget, or a title and a widget."""
    holder = qt.QWidget() if into is None else into
    layout = qt.QFormLayout(holder)
    if into is None:
        layout.setContentsMargins(0, 0, 0, 0)
    for each in rows:
        layout.addRow(*(each if isinstance(each, tuple) else (each,)))
    return holder


def section(title: str, *rows: Any, collapsed: bool = True) -> Any:
    box = ctk.ctkCollapsibleButton()
    box.text = title
    form(*rows, into=box)
    box.collapsed = collapsed
    return box


def table(headers: Sequence[str], height: int) -> Any:
    widget = qt.QTableWidget(0, len(headers))
    widget.setHorizontalHeaderLabels(list(headers))
    widget.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    widget.setSelectionMode(qt.QAbstractItemView.SingleSelection)
    widget.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    widget.setWordWrap(False)
    widget.verticalHeader().hide()
    widget.verticalHeader().setDefaultSectionSize(24)
    widget.horizontalHeader().setStretchLastSection(True)
    widget.setMinimumHeight(height)
    return widget


def fillTable(widget: Any, rows: Sequence[Sequence[str]]) -> None:
    with quiet(widget):
        widget.rowCount = len(rows)
        for at, cells in enumerate(rows):
            for column, text in enumerate(cells):
                item = qt.QTableWidgetItem(text)
                if len(text) > 20:
                    item.setToolTip(tooltip(text))
                widget.setItem(at, column, item)
    for column in range(widget.columnCount - 1):
        widget.resizeColumnToContents(column)


class PathField:
    """A path to type or to browse for."""

    def __init__(self, title: str, placeholder: str = "", folder: bool = True, kinds: str | None = None) -> None:
        self._title, self._kinds = title, kinds
        self.edit = field(placeholder)
        self.chosen: list[Action] = []
        buttons = [button("Folder…", self._browseFolder)] if folder else []
        buttons += [button("File…", self._browseFile)] if kinds is not None else []
        self.widget = row(on(self.edit, "editingFinished()", self._announce), *buttons, stretched=0)

    @property
    def path(self) -> str:
        # Windows' "Copy as path" adds quotes.
        return str(self.edit.text).strip().strip('"')

    def choose(self, path: str) -> None:
        if path:
            self.edit.text = path
            self._announce()

    def _announce(self) -> None:
        for action in self.chosen:
            action()

    def _browseFolder(self) -> None:
        self.choose(desktop.chooseFolder(self._title, self.path))

    def _browseFile(self) -> None:
        self.choose(desktop.chooseFile(self._title, self.path, self._kinds or ""))


class Bars:
    """Shares from 0 to 1, a named bar each."""

    def __init__(self) -> None:
        self.widget = form()
        self._rows: list[tuple[Any, Any]] = []
        self.shares: dict[str, float] = {}

    def show(self, shares: Mapping[str, float]) -> None:
        self.shares, values = dict(shares), list(shares.items())
        while len(self._rows) < len(values):
            self._rows.append((label(), qt.QProgressBar()))
            self._rows[-1][0].setWordWrap(False)
            self._rows[-1][0].setMinimumWidth(0)
            self._rows[-1][1].setRange(0, 1000)
            self.widget.layout().addRow(*self._rows[-1])
        for position, (name, bar) in enumerate(self._rows):
            name.visible = bar.visible = position < len(values)
            if position < len(values):
                name.text, bar.value = values[position][0], round(1000 * values[position][1])
                bar.format = f"{values[position][1]:.1%}"
