"""The worklist. It shows a page at a time, so that thousands of cases cost no more than a hundred."""

from dataclasses import replace
from functools import partial

import qt

from TumorTransformerLib.study.worklist import FILTERS, ORDERS, Entry

from . import controls
from .panel import Part
from .session import Session

PAGE = 100


class WorklistTable(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.kind = controls.choice(FILTERS, self._onQuery)
        self.text = controls.on(controls.field("Search"), "textChanged(QString)", self._onQuery)
        self.table = controls.table(list(ORDERS), 240)
        self.table.horizontalHeader().setSortIndicatorShown(True)
        self.table.horizontalHeader().connect("sectionClicked(int)", session.guarded(self.sortBy))
        controls.on(self.table, "itemSelectionChanged()", session.guarded(self._onRow))
        self.count = controls.label()
        self.turns = [self.button(text, partial(self._turn, by)) for text, by in (("Earlier", -1), ("Later", 1))]
        footer = controls.row(self.count, *self.turns, stretched=0)
        self.widget = controls.form(controls.row(self.kind, self.text), self.table, footer)
        self.shown: list[Entry] = []
        self._page = 0
        self._followed: object = None

    def sortBy(self, column: int) -> None:
        query, order = self.session.query, list(ORDERS)[column]
        self.session.search(replace(query, order=order, descending=order == query.order and not query.descending))

    def refresh(self) -> None:
        session, listed, query = self.session, self.session.listed, self.session.query
        controls.offer(self.kind, FILTERS, query.kind)
        if self.text.text != query.text:
            with controls.quiet(self.text):
                self.text.text = query.text
        direction = qt.Qt.DescendingOrder if query.descending else qt.Qt.AscendingOrder
        self.table.horizontalHeader().setSortIndicator(list(ORDERS).index(query.order), direction)
        position = next((at for at, entry in enumerate(listed) if entry.case == session.caseId), None)
        if self._followed != (session.caseId, query):
            self._followed, self._page = (session.caseId, query), (position or 0) // PAGE
        self._page = max(0, min(self._page, (len(listed) - 1) // PAGE))
        first = self._page * PAGE
        if (page := listed[first : first + PAGE]) != self.shown:
            self.shown = page
            controls.fillTable(self.table, [_cells(entry) for entry in page])
        with controls.quiet(self.table):
            if position is not None and first <= position < first + PAGE:
                if not self.table.selectionModel().isRowSelected(position - first, qt.QModelIndex()):
                    self.table.setCurrentCell(position - first, 0)
            else:
                self.table.clearSelection()
        part = f"{first + 1} to {first + len(page)} of " * (len(listed) > PAGE)
        rest = f", out of {len(session.entries)}" * (len(listed) < len(session.entries))
        self.count.text = f"Cases: {part}{len(listed)}{rest}"
        for turn in self.turns:
            turn.visible = len(listed) > PAGE

    def _turn(self, by: int) -> None:
        self._page += by
        self.refresh()

    def _onQuery(self) -> None:
        self.session.search(replace(self.session.query, kind=self.kind.currentText, text=self.text.text))

    def _onRow(self) -> None:
        rows = self.table.selectionModel().selectedRows()
        if rows and (caseId := self.shown[rows[0].row()].case) != self.session.caseId:
            self.session.openCase(caseId)


def _cells(entry: Entry) -> list[str]:
    prediction = f"{entry.predicted} {entry.probability:.0%}{' ✗' * entry.is_mistake}" if entry.predicted else ""
    return [entry.case, entry.label, entry.status, prediction, entry.problems]
