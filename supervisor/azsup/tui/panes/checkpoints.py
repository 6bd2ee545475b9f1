"""The run's checkpoints, newest first."""

import os
import time

from azsup.tui.cells import hint, span, table
from azsup.tui.panes.base import Content, ScrollingPane, title
from azsup.tui.refusals import refusal
from azsup.units import format_bytes, format_number


class CheckpointsPane(ScrollingPane):
    def full_content(self, width: int, height: int) -> Content:
        status, detail = self.view.status, self.view.detail
        assert status and detail
        rows = [[[span(word, "muted")] for word in ("NAME", "STEP", "SIZE", "SAVED")]]
        for each in detail.checkpoints:
            when = time.strftime(
                "%b %d %H:%M" if width >= 56 else "%H:%M", time.localtime(each.time)
            )
            kind = span(f"{each.kind} ".lstrip(), "good bold")
            figures = (format_number(each.step), format_bytes(each.size_bytes), when)
            rows.append([[kind, span(os.path.basename(each.path))], *([span(f)] for f in figures)])
        hints = (
            [] if refusal("checkpoint", [status]) else [hint("c", "save now", ("checkpoint", None))]
        )
        return Content(title("Checkpoints"), table(rows, width, right={1, 2}), hints=hints)
