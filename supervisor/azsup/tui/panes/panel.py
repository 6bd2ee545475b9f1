"""A table or picture that the trainer put up with `Job.show`."""

import re

from azsup.report.panels import Panel
from azsup.tui.cells import Line, column_widths, span, table_row, width_of, wrapped
from azsup.tui.colours import coloured
from azsup.tui.panes.base import Content, Sheet, title
from azsup.tui.scene import Scene

_NUMERIC = re.compile(r"[-+–]?[\d.,]*(e[-+]?\d+)?%?")


class PanelPane(Sheet):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._panel = Panel("", "", [], [])
        self._made: dict[int, list[Line]] = {}

    def show(self, panel: Panel) -> "PanelPane":
        if panel != self._panel:
            self._panel, self._made = panel, {}
        return self

    def wants_width(self) -> int:
        return max(map(width_of, self.sheet(10**4, 0).lines), default=0) + 4

    def sheet(self, width: int, height: int) -> Content:
        if width not in self._made:
            self._made[width] = _lines(self._panel, width)
        return Content(title(self._panel.title), self._made[width])


def _lines(panel: Panel, width: int) -> list[Line]:
    lines = [coloured(line) for line in panel.text.splitlines()]
    rows = [(panel.columns, "muted")] if panel.columns else []
    rows += [(row, "") for row in panel.rows]
    widths = column_widths([[[span(cell)] for cell in row] for row, _ in rows], width)
    columns = zip(*panel.rows, strict=True)
    right = {at for at, cells in enumerate(columns) if all(map(_NUMERIC.fullmatch, cells))}
    for row, style in rows:
        # A sentence is wrapped in its column; a word or a figure is cut.
        cells = [
            wrapped(cell, room, style) if room >= 12 and len(cell) > room else [[span(cell, style)]]
            for cell, room in zip(row, widths, strict=True)
        ]
        for at in range(max(map(len, cells), default=0)):
            lines.append(table_row([c[at] if at < len(c) else [] for c in cells], widths, right))
    return lines
