"""Curves drawn in braille dots, two across and four down in a cell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from azsup.report.scales import Scale, place_scale, row_scale, value_scale, window_scale
from azsup.series.marks import Mark
from azsup.series.series import Axis, Column, Curve
from azsup.tui.cells import Line, gap, span
from azsup.tui.viewport import Viewport

# The dots of a cell's left and right half, for each set of its four rows (bit 0 is the top).
_DOTS = [
    [sum(dot for row, dot in enumerate(half) if rows >> row & 1) for rows in range(16)]
    for half in ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
]


@dataclass(frozen=True)
class Trace:
    curve: Curve
    style: str
    tag: str = ""  # Put at its end, where colour cannot tell it from the others.
    is_band: bool = False  # Its lows and highs are a spread over runs, not noise.


@dataclass(frozen=True)
class PlotOptions:
    axis: Axis
    smoothing: float
    log_scale: bool
    growing: bool
    viewport: Viewport


@dataclass(frozen=True)
class Plot:
    lines: list[Line]
    x: Scale
    margin: int  # Cells to the left of the dots.
    cell_size: float  # In steps or seconds.
    curves: Sequence[Curve]
    axis: Axis

    def places(self) -> list[float]:
        """Those of the values on show, in order."""
        every = {place for curve in self.curves for place in curve.along(self.axis)}
        return sorted(place for place in every if self.x.low <= place <= self.x.high)


class _Dots:
    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._dots = [[0] * width for _ in range(height)]
        self._styles = [[""] * width for _ in range(height)]
        self._tags: dict[tuple[int, int], str] = {}

    def column(self, scale: Scale, place: float) -> int:
        return min(2 * self.width - 1, int(scale.position(place) * 2 * self.width))

    def row(self, scale: Scale, value: float) -> int:
        return round((1 - scale.position(value)) * (4 * self.height - 1))

    def paint(self, columns: dict[int, int], style: str) -> None:
        """Each dot column is a bit mask from the top. A cell has one colour, so lines win."""
        is_shade = style.endswith("pale")
        for x, mask in columns.items():
            cell, half = x >> 1, _DOTS[x & 1]
            row = ((mask & -mask).bit_length() - 1) >> 2
            mask >>= 4 * row
            while mask:
                if rows := mask & 15:
                    dots, styles = self._dots[row], self._styles[row]
                    hidden = not is_shade and styles[cell].endswith("pale")
                    dots[cell] = half[rows] if hidden else dots[cell] | half[rows]
                    styles[cell] = style
                mask >>= 4
                row += 1

    def tag(self, x: int, y: int, text: str, style: str, crowds: bool = True) -> None:
        """If its cell is taken, one that `crowds` goes beside it, and another covers it."""
        row, cell = y >> 2, x >> 1
        while crowds and (row, cell) in self._tags and cell:
            cell -= 1
        self._tags[row, cell], self._styles[row][cell] = text, f"{style} bold"

    def rule(self, x: int) -> None:
        """A line from top to bottom, behind what is drawn."""
        for row in range(self.height):
            if not self._dots[row][x >> 1] and (row, x >> 1) not in self._tags:
                self._tags[row, x >> 1], self._styles[row][x >> 1] = "│", "muted"

    def lines(self) -> list[Line]:
        lines = []
        for row, (dots, styles) in enumerate(zip(self._dots, self._styles, strict=True)):
            glyphs = [chr(0x2800 + each) if each else " " for each in dots]
            for (tag_row, cell), text in self._tags.items():
                if tag_row == row:
                    glyphs[cell] = text
            line: Line = []
            at = 0
            for style, cells in groupby(styles):
                end = at + len(list(cells))
                line.append(("".join(glyphs[at:end]), style, None))
                at = end
            lines.append(line)
        return lines


def draw_plot(
    traces: Sequence[Trace], marks: Sequence[Mark], options: PlotOptions, width: int, height: int
) -> Plot:
    """The traces with their axes, in exactly `height` lines."""
    uncut, axis, window = traces, options.axis, options.viewport.window
    if window:
        traces = [replace(trace, curve=trace.curve.within(axis, *window)) for trace in traces]
    rows = height - 1 if height >= 3 else height
    y = _y_scale(traces, options, rows)
    labels = {round((1 - at) * (4 * rows - 1)) // 4: label for at, label in reversed(y.ticks)}
    margin = max(map(len, labels.values()), default=0) if width >= 20 else 0
    dots = _Dots(max(1, width - margin - 1), rows)
    places = [place for trace in traces for place in trace.curve.extent(axis)]
    ticks, is_time = max(2, dots.width // 9), axis == "time"
    x = (
        window_scale(*window, ticks, is_time)
        if window
        else place_scale(places, ticks, is_time, options.growing)
    )
    _paint(dots, traces, options, x, y)
    for mark in marks:
        if x.low <= mark.place <= x.high:
            dots.tag(dots.column(x, mark.place), 4 * rows - 1, mark.sign, "warn", crowds=False)
    if (cursor := options.viewport.cursor) is not None and x.low <= cursor <= x.high:
        for trace in uncut:
            at = trace.curve.nearest(axis, cursor)
            if at is not None and x.low <= (place := trace.curve.along(axis)[at]) <= x.high:
                row = dots.row(y, trace.curve.smoothed(options.smoothing)[at])
                dots.tag(dots.column(x, place), row, trace.tag or "•", trace.style, crowds=False)
        dots.rule(dots.column(x, cursor))
    lines = [
        [
            span(labels.get(row, "")[:margin].rjust(margin), "muted"),
            span("┤" if row in labels else "│", "faint"),
            *line,
        ]
        for row, line in enumerate(dots.lines())
    ]
    lines.append([gap(margin + 1), span(tick_labels(x, dots.width), "muted")])
    cell_size, curves = (x.high - x.low) / dots.width, [trace.curve for trace in uncut]
    return Plot(lines[:height], x, margin + 1, cell_size, curves, axis)


def tick_labels(scale: Scale, width: int) -> str:
    text = ""
    for position, label in scale.ticks:
        at = max(0, min(width - len(label), round(position * (width - 1)) - len(label) // 2))
        if at > len(text) or not text:
            text = text.ljust(at) + label
    return text[:width]


def _y_scale(traces: Sequence[Trace], options: PlotOptions, rows: int) -> Scale:
    """Smoothed, it fits the lines, and a spike runs to the edge; otherwise it fits every value."""
    values: list[float] = []
    for trace in traces:
        curve = trace.curve
        fits_lines = options.smoothing and not trace.is_band
        for each in (
            [curve.smoothed(options.smoothing)] if fits_lines else [curve.lows, curve.highs]
        ):
            shown = [value for value in each if value > 0] if options.log_scale else each
            values += [min(shown), max(shown)] if shown else []
    if options.log_scale:
        return value_scale(values, max(1, min(6, rows // 2)), log=True)
    return row_scale(values, rows)


def _paint(dots: _Dots, traces: Sequence[Trace], options: PlotOptions, x: Scale, y: Scale) -> None:
    count, bottom = 2 * dots.width, 4 * dots.height - 1
    dot_row = partial(dots.row, y)
    drawn: list[tuple[Trace, list[list[Column]]]] = [
        (trace, list(trace.curve.columns(options.axis, x.low, x.high, count, options.smoothing)))
        for trace in traces
    ]
    for trace, stretches in reversed(drawn):
        shade: dict[int, int] = {}
        superseded = trace.curve.superseded(options.axis)
        for number, stretch in enumerate(stretches):
            if number in superseded:
                continue
            for at, low, high, mean in stretch:
                if low != mean or high != mean:
                    shade[at] = shade.get(at, 0) | (2 << dot_row(low)) - (1 << dot_row(high))
        if trace.is_band:  # Every other dot, so that it reads as a shade.
            checks = int("01" * (bottom + 1), 2)
            shade = {at: kept for at, mask in shade.items() if (kept := mask & checks << (at & 1))}
        dots.paint(shade, f"{trace.style} pale")
    for trace, stretches in reversed(drawn):
        line: dict[int, int] = {}
        earlier: dict[int, int] = {}
        superseded = trace.curve.superseded(options.axis)
        for number, stretch in enumerate(stretches):
            points = [(at, dot_row(mean)) for at, _, _, mean in stretch]
            _join(earlier if number in superseded else line, points)
        dots.paint(earlier, "muted pale")
        dots.paint(line, trace.style)
    for trace, stretches in drawn:
        if stretches and (trace.tag or len(trace.curve.means) == 1):
            at, _, _, mean = stretches[-1][-1]
            dots.tag(at, dot_row(mean), trace.tag or "•", trace.style)
    broken = {place for trace in traces for place in trace.curve.broken_along(options.axis)}
    for cell in {round(x.position(place) * (count - 1)) >> 1 for place in broken}:
        dots.tag(2 * cell, 0, "×", "bad")


def _join(columns: dict[int, int], points: list[tuple[int, int]]) -> None:
    last_x, last_y = points[0]
    for x, y in points:
        from_x, from_y = last_x, last_y
        for at in range(min(from_x + 1, x), x + 1):
            to = y if at == x else from_y + round((y - from_y) * (at - from_x) / (x - from_x))
            # From beside the last dot to this one.
            top, low = (last_y + 1, to) if to > last_y else (to, max(to, last_y - 1))
            columns[at] = columns.get(at, 0) | (2 << low) - (1 << top)
            last_y = to
        last_x = x
