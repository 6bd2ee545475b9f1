"""The outcome so far, in the trainer's words."""

from azsup.tui.cells import wrapped
from azsup.tui.panes.base import Content, Sheet, title


class ResultPane(Sheet):
    def sheet(self, width: int, height: int) -> Content:
        assert self.scene.status
        return Content(
            title("Result"), wrapped("\n".join(self.scene.status.snapshot.result), width)
        )
