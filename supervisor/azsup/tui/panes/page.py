"""Panes one below another. Where they do not all fit, they scroll as one page."""

from collections.abc import Sequence

from azsup.tui.cells import Line, ends, hint
from azsup.tui.panes.base import Pane, ScrollingPane


class Page(Pane):
    scrolls = True
    _panes: Sequence[ScrollingPane] = ()
    _top = 0

    def of(self, *panes: ScrollingPane) -> "Page":
        self._panes = panes
        return self

    def scroll(self, by: int) -> None:
        self._top = max(0, self._top + by)

    def draw(self, width: int, height: int, focused: bool = False) -> list[Line]:
        heights = [pane.wants(width) for pane in self._panes]
        heights[-1] += max(0, height - sum(heights))
        lines = [
            line
            for pane, tall in zip(self._panes, heights, strict=True)
            for line in pane.draw(width, tall, focused)
        ]
        self.height = height - 1
        self._top = top = min(self._top, len(lines) - height)
        below = len(lines) - top - height
        if not below:
            return lines[top:]
        more = hint("↓", f"{below + 1} more lines ", ("page", 1))
        return [*lines[top : top + height - 1], ends([], more, width)]
