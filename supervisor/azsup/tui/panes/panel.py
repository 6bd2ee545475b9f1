"""A table or picture that the trainer put up with `Job.show`."""

import re

from azsup.report.panels import Panel
from azsup.tui.cells import Line, column_widths, plain, span, table_row, width_of, wrapped
from azsup.tui.colours import coloured
from azsup.tui.panes.base import Content, ScrollingPane, title
from azsup.tui.view_state import ViewState

_NUMERIC = re.compile(r"[-+–]?[\d.,]*(e[-+]?\d+)?%?")


class PanelPane(ScrollingPane):
    def __init__(self, view: ViewState) -> None:
        super().__init__(view)
        self._panel = Panel("", "", [], [])
        self._made: dict[int, list[Line]] = {}

    def show(self, panel: Panel) -> "PanelPane":
        if panel != self._panel:
            self._panel, self._made = panel, {}
        return self

    def wants_width(self) -> int:
        return max(map(width_of, self.full_content(10**4, 0).lines), default=0) + 4

    def is_useful_in(self, width: int, height: int) -> bool:
        """A table's first rows are worth showing; the top of a picture is not."""
        return not self._panel.text or self.wants(width) <= height

    def full_content(self, width: int, height: int) -> Content:
        if width not in self._made:
            self._made[width] = _lines(self._panel, width)
        return Content(title(self._panel.title), self._made[width])


def _lines(panel: Panel, width: int) -> list[Line]:
    lines: list[Line] = []
    for text in panel.text.splitlines():
        is_caption = 2 * sum(map(str.isalnum, text)) > len(text) > width and "  " not in text
        lines += wrapped(text, width) if is_caption else [coloured(text)]
    rows = [(panel.columns, "muted")] if panel.columns else []
    rows += [(row, "") for row in panel.rows]
    needs = [[[span(cell)] for cell in row] for row, _ in rows]
    if panel.columns and sum(column_widths(needs, 10**6)) + 2 * (len(panel.columns) - 1) > width:
        # Headings take two lines before any figure is cut.
        needs[0] = [[span(max(name.split(" "), key=len))] for name in panel.columns]
    widths = column_widths(needs, width)
    columns = zip(*panel.rows, strict=True)
    right = {at for at, cells in enumerate(columns) if all(map(_NUMERIC.fullmatch, cells))}
    for row, style in rows:
        # A sentence is wrapped in its column; a word or a figure is cut.
        least = 2 if row is panel.columns else 12
        cells = [
            wrapped(cell, room, style) if len(cell) > room >= least else [[span(cell, style)]]
            for cell, room in zip(row, widths, strict=True)
        ]
        tall = max(map(len, cells), default=0)
        for at in range(tall + (tall > 1 and row is not panel.columns)):
            lines.append(table_row([c[at] if at < len(c) else [] for c in cells], widths, right))
    return lines[:-1] if lines and not plain(lines[-1]).strip() else lines
