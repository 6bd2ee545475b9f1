"""The one widget: it holds the drawn panes, and repaints only the rows that differ."""

import functools

from rich.cells import cell_len
from rich.segment import Segment
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from azsup.tui.cells import Click, Line, plain, width_of, wrapped
from azsup.tui.palette import Palette
from azsup.tui.panes.base import Pane, filled
from azsup.tui.views import Placed

_WHEEL_LINES = 3


class Canvas(Widget):
    DEFAULT_CSS = "Canvas { width: 1fr; height: 1fr; }"
    ALLOW_SELECT = False

    class Clicked(Message):
        def __init__(self, pane: Pane, click: Click | None, x: int, twice: bool) -> None:
            super().__init__()
            self.pane, self.click, self.x, self.twice = pane, click, x, twice

    class Wheeled(Message):
        def __init__(self, pane: Pane, by: int) -> None:
            super().__init__()
            self.pane, self.by = pane, by

    class Resized(Message):
        pass

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self._palette = palette
        self._placed: Placed = []
        self._rows: list[Line] = []
        self._strips: list[Strip] = []

    @property
    def text(self) -> str:
        return "\n".join(plain(row).rstrip() for row in self._rows)

    def recolour(self, palette: Palette) -> None:
        self._palette = palette
        self._strips = [self._strip(row) for row in self._rows]
        self.refresh()

    def show(self, placed: Placed, focused: Pane | None) -> None:
        rows = draw_rows(placed, self.size.height, focused)
        old, self._rows, self._placed = self._rows, rows, placed
        if len(old) != len(rows) or not old or self._strips[0].cell_length != self.size.width:
            self.recolour(self._palette)
            return
        dirty = []
        for y, (before, after) in enumerate(zip(old, rows, strict=True)):
            if before != after:
                self._strips[y] = self._strip(after)
                dirty.append(Region(0, y, _changed_until(before, after), 1))
        if dirty:
            self.refresh(*dirty)

    def _strip(self, row: Line) -> Strip:
        """Blanks join the span before them where they look the same, which saves an escape code."""
        segments: list[Segment] = []
        style_of, last_bare = self._palette.style, False
        for text, words, _ in row:
            style, bare = style_of(words), _is_bare(words)
            if segments and (
                style is segments[-1].style or (bare and last_bare and text.isspace())
            ):
                segments[-1] = Segment(segments[-1].text + text, segments[-1].style)
            elif text:
                segments.append(Segment(text, style))
                last_bare = bare
        return Strip(segments, self.size.width)

    def render_lines(self, crop: Region) -> list[Strip]:
        strips, blank = self._strips, Strip.blank(crop.width, self._palette.style(""))
        rows = [strips[y] if y < len(strips) else blank for y in crop.line_range]
        return [
            row if row.cell_length == crop.width else row.crop_extend(crop.x, crop.right, None)
            for row in rows
        ]

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def _pane_at(self, event: events.MouseEvent) -> Pane | None:
        return next((pane for pane, at in self._placed if at.contains(event.x, event.y)), None)

    def on_click(self, event: events.Click) -> None:
        if pane := self._pane_at(event):
            x, click = event.x, None
            for text, _, action in self._rows[event.y]:
                if (x := x - cell_len(text)) < 0:
                    click = action
                    break
            left = next(at.x for each, at in self._placed if each is pane)
            self.post_message(self.Clicked(pane, click, event.x - left, event.chain > 1))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        if pane := self._pane_at(event):
            self.post_message(self.Wheeled(pane, -_WHEEL_LINES))

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        if pane := self._pane_at(event):
            self.post_message(self.Wheeled(pane, _WHEEL_LINES))


def draw_rows(placed: Placed, height: int, focused: Pane | None = None) -> list[Line]:
    rows: list[Line] = [[] for _ in range(height)]
    for pane, region in sorted(placed, key=lambda each: each[1].x):
        for y, line in enumerate(_drawn(pane, region, pane is focused), region.y):
            rows[y] += line
    return rows


def _drawn(pane: Pane, region: Region, focused: bool) -> list[Line]:
    try:
        return pane.draw(region.width, region.height, focused)
    except Exception as error:  # Whatever a run's files hold, the other panes and the keys go on.
        lines = wrapped(f"{type(pane).__name__} cannot be drawn: {error!r}", region.width, "bad")
        return filled(lines, region.width, region.height)


def _changed_until(before: Line, after: Line) -> int:
    """The end of a row's last change. Textual writes a row from the widget's left edge anyway."""
    same = 0
    while same < min(len(before), len(after)) and before[-1 - same] == after[-1 - same]:
        same += 1
    return width_of(after[: len(after) - same])


@functools.lru_cache(maxsize=1024)
def _is_bare(words: str) -> bool:
    return not any(mark in words for mark in ("selected", "chip", "on#", "reverse", "underline"))
