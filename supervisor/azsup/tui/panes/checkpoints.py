"""The run's checkpoints, newest first."""

import os
import time

from azsup.tui.cells import hint, span, table
from azsup.tui.panes.base import Content, ScrollingPane, quiet, title
from azsup.units import format_bytes, format_number


class CheckpointsPane(ScrollingPane):
    def full_content(self, width: int, height: int) -> Content:
        status, detail = self.view.status, self.view.detail
        assert status and detail
        best, sizes = status.snapshot.best, detail.checkpoint_bytes
        known = {each.path: each for each in (best, *status.snapshot.checkpoints) if each}
        kept = sorted((known[path] for path in known if path in sizes), key=lambda c: -c.time)
        hints = [] if status.state.ended else [hint("c", "save now", ("checkpoint", None))]
        if not kept:
            return Content(title("Checkpoints"), quiet("None.", width), hints=hints)
        rows = [[[span(word, "muted")] for word in ("NAME", "STEP", "SIZE", "SAVED")]]
        for each in kept:
            is_best = best is not None and each.path == best.path
            when = time.strftime(
                "%b %d %H:%M" if width >= 56 else "%H:%M", time.localtime(each.time)
            )
            name = [
                span("best " if is_best else "", "good bold"),
                span(os.path.basename(each.path)),
            ]
            figures = (format_number(each.step), format_bytes(sizes[each.path]), when)
            rows.append([name, *([span(figure)] for figure in figures)])
        return Content(title("Checkpoints"), table(rows, width, right={1, 2}), hints=hints)
