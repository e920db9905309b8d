"""What every tab has."""

from collections.abc import Callable
from typing import Any

import qt

from . import controls
from .session import Session
from .viewer import Focus, Viewer, lesionLayer, sequencePanes


class Part:
    """Some controls that act on the session."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def button(self, text: str, action: Callable[[], object], tip: str = "", primary: bool = False) -> Any:
        def act() -> None:
            self.session.say()
            action()

        return controls.button(text, self.session.guarded(act), tip, primary)


class Panel(Part):
    title = ""
    following = ""
    """The title of the tab that comes next in the work, if any."""
    needsPackages = True
    """False for a tab that works with Slicer's own packages, so that a missing one does not interrupt it."""

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__(session)
        self.viewer = viewer
        self.widget = qt.QWidget()
        self.layout = qt.QVBoxLayout(self.widget)

    @property
    def isBlind(self) -> bool:
        """While true, the other tabs and the case bar are out of reach, and the keys do not change the case."""
        return False

    def add(self, *widgets: Any) -> None:
        for widget in widgets:
            self.layout.addWidget(widget)

    def refresh(self) -> None:
        """Show the session as it stands. Called on the open tab after every change, so it must be quick."""

    def draw(self, view: Any) -> None:
        """Fill the slice views with the current case."""
        panes = sequencePanes(view, self.viewer.plane, label=lesionLayer(view))
        self.viewer.show(panes, Focus.onLesion(self.session.caseId, view))

    def redraw(self) -> None:
        if self.session.view is None:
            self.viewer.clear()
        else:
            self.draw(self.session.view)

    def progress(self) -> None:
        """Called on the open tab whenever a job reports."""

    def save(self) -> None:
        """Store any edit still in hand, because the case, the tab or Slicer is about to go."""

    def leave(self) -> None:
        """Take this tab's own nodes out of the scene."""
