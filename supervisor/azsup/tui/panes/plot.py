"""A plot of some of a run's metrics."""

from collections.abc import Sequence

from azsup.series.history import History
from azsup.tui.braille import PlotOptions, Trace, draw_plot
from azsup.tui.cells import Line, cut, gap, hint, joined, span, width_of
from azsup.tui.palette import series_style
from azsup.tui.panes.base import Content, Pane, quiet, title
from azsup.tui.panes.states import number
from azsup.tui.view_state import ViewState

_TAGS = "123456789abcdefghijklmnopqrstuvwxyz"


def tag(view: ViewState, at: int, count: int) -> str:
    return "" if view.colour or count < 2 else _TAGS[at % len(_TAGS)]


def plot_hints(view: ViewState) -> list[Line]:
    return [
        hint("x", view.axis, ("axis", None)),
        hint("m", f"smooth {view.smoothing or 'off'}", ("smoothing", None)),
        hint("l", "log" if view.log_scale else "linear", ("log_scale", None)),
    ]


def reading_note(histories: Sequence[History]) -> Line:
    done = min((history.fraction_read for history in histories), default=1.0)
    if done >= 1:
        return []
    sampled = "a sample; " if any(history.is_sketch for history in histories) else ""
    return [span(f"{sampled}reading {done:.0%}", "warn")]


class PlotPane(Pane):
    def __init__(self, view: ViewState) -> None:
        super().__init__(view)
        self.names: Sequence[str] = ()
        self.first_colour = 0
        self.has_hints = False
        self._key: object = None
        self._lines: list[Line] = []

    def content(self, width: int, height: int) -> Content:
        view, status, detail = self.view, self.view.status, self.view.detail
        assert status and detail
        curves = {name: curve for name in self.names if (curve := detail.metrics.curve(name))}
        if not curves:
            return Content(title(", ".join(self.names) or "Plots"), self._nothing(width))
        traces = [
            Trace(curve, series_style(self.first_colour + at), tag(view, at, len(curves)))
            for at, curve in enumerate(curves.values())
        ]
        options = PlotOptions(view.axis, view.smoothing, view.log_scale, not status.state.ended)
        entries = [
            [
                span(f"{trace.tag} {name}".lstrip() + " ", f"{trace.style} bold"),
                number(status.snapshot.metrics.get(name, trace.curve.last)),
            ]
            for name, trace in zip(curves, traces, strict=True)
        ]
        heading, rest = _legend(entries, width)
        hints = [reading_note([detail.metrics]), *(plot_hints(view) if self.has_hints else [])]
        inside = [rest] if width_of(rest) > width - 2 else []
        if self._key != (key := (traces, options, width, rows := max(1, height - len(inside)))):
            self._key, self._lines = key, draw_plot(traces, options, width, rows)
        return Content(heading, [*inside, *self._lines], hints=hints if inside else [rest, *hints])

    def _nothing(self, width: int) -> list[Line]:
        status, detail = self.view.status, self.view.detail
        assert status and detail
        if not detail.is_read or status.snapshot.metrics.keys() & self.names:
            return quiet("Reading…", width)
        said = "No metrics were logged." if status.state.ended else "No metrics yet."
        if not status.spec.trainer:
            said += " Print them like loss=0.31, write TensorBoard files, or call azsup.log."
        return quiet(said, width)


def _legend(entries: list[Line], width: int) -> tuple[Line, Line]:
    """What fits in the top border, and the rest."""
    count = 1
    while count < len(entries) and width_of(joined(entries[: count + 1])) <= width:
        count += 1
    if width_of(entries[0]) > width:  # The value matters more than the end of the name.
        entries[0] = [
            *cut(entries[0][:1], width - width_of(entries[0][1:]) - 1),
            gap(1),
            entries[0][1],
        ]
    return joined(entries[:count]), joined(entries[count:])
