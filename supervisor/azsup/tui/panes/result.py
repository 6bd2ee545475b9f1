"""The outcome so far, in the trainer's words."""

from azsup.tui.cells import wrapped
from azsup.tui.panes.base import Content, ScrollingPane, title


class ResultPane(ScrollingPane):
    def full_content(self, width: int, height: int) -> Content:
        assert self.view.status
        return Content(title("Result"), wrapped("\n".join(self.view.status.snapshot.result), width))
