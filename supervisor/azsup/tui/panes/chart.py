"""What the panes that plot have in common: the cursor, the zoom, and drawing only on a change."""

from collections.abc import Sequence

from azsup.runs.status import RunStatus
from azsup.series.history import History
from azsup.series.marks import Mark
from azsup.series.series import Curve
from azsup.tui.braille import Plot, PlotOptions, Trace, draw_plot
from azsup.tui.cells import Line, hint, span
from azsup.tui.panes.base import Pane
from azsup.tui.view_state import ViewState
from azsup.tui.viewport import Window
from azsup.units import format_duration, format_number

_TAGS = "123456789abcdefghijklmnopqrstuvwxyz"
_BORDER_CELLS = 2


def tag(view: ViewState, at: int, count: int) -> str:
    return "" if view.colour or count < 2 else _TAGS[at % len(_TAGS)]


def reading_note(histories: Sequence[History]) -> Line:
    done = min((history.fraction_read for history in histories), default=1.0)
    if done >= 1:
        return []
    sampled = "a sample; " if any(history.is_sketch for history in histories) else ""
    return [span(f"{sampled}reading {done:.0%}", "warn")]


class Chart(Pane):
    def __init__(self, view: ViewState) -> None:
        super().__init__(view)
        self._key: object = None
        self._plot: Plot | None = None
        self._whole: Sequence[Curve] = ()

    def detailed(self, status: RunStatus, history: History, name: str, curve: Curve) -> Curve:
        """Zoomed in, a long series is read again, for the detail that its buckets have lost."""
        view, window = self.view, self.view.viewport.window
        if window is None or curve.bucket_size == 1 or (curve.is_counted and view.axis == "step"):
            return curve
        key = (status.name, status.spec.created, name)
        if key not in view.zoomed_histories:
            times = curve.times_of(view.axis, *window)
            view.zoomed_histories[key] = history.between(*times, only=[name])
        zoomed = view.zoomed_histories[key]
        return (zoomed.fraction_read >= 1 and zoomed.curve(name)) or curve

    def plot(
        self,
        traces: Sequence[Trace],
        whole: Sequence[Curve],
        size: tuple[int, int],
        growing: bool,
        marks: Sequence[Mark] = (),
    ) -> list[Line]:
        """`whole` are the curves as they are without a zoom."""
        view, self._whole = self.view, whole
        options = PlotOptions(view.axis, view.smoothing, view.log_scale, growing, view.viewport)
        if self._plot is None or self._key != (traces, options, size, marks):
            self._key = (traces, options, size, marks)
            self._plot = draw_plot(traces, marks, options, *size)
        return self._plot.lines

    def value_at_cursor(self, curve: Curve) -> float | None:
        cursor = self.view.viewport.cursor
        at = None if cursor is None else curve.nearest(self.view.axis, cursor)
        return None if at is None else curve.means[at]

    def cursor_note(self, traces: Sequence[Trace]) -> Line:
        view, cursor = self.view, self.view.viewport.cursor
        if cursor is None:
            return []
        where = f"step {format_number(cursor)}" if view.axis == "step" else format_duration(cursor)
        size = max(trace.curve.bucket_size for trace in traces)
        return [span(f"at {where}", "bold"), span(f", means of {size:,}" * (size > 1), "muted")]

    def hints(self) -> list[Line]:
        view = self.view
        in_use = view.viewport.window or view.viewport.cursor is not None
        return [
            hint("esc", "reset", ("clear", None)) if in_use else [],
            hint("< >", "cursor", ("earlier", None)),
            hint("+ -", "zoom", ("zoom_in", None)),
            hint("x", view.axis, ("axis", None)),
            hint("m", f"smooth {view.smoothing or 'off'}", ("smoothing", None)),
            hint("l", "log" if view.log_scale else "linear", ("log_scale", None)),
        ]

    def move_cursor(self, cells: int) -> None:
        if (plot := self._plot) and (extent := self._extent()):
            viewport = self.view.viewport.moved(cells, plot.cell_size, plot.places(), extent)
            self.view.look_through(viewport)

    def zoom(self, factor: float) -> None:
        if (plot := self._plot) and (extent := self._extent()):
            self.view.look_through(self.view.viewport.zoomed(factor, plot.places(), extent))

    def scroll(self, by: int) -> None:
        self.zoom(2 if by < 0 else 0.5)

    def point(self, x: int) -> None:
        if plot := self._plot:
            place = plot.x.low + (x - _BORDER_CELLS - plot.margin + 0.5) * plot.cell_size
            self.view.look_through(self.view.viewport.pointed(place, plot.places()))

    def forget(self) -> None:
        """There is nothing to plot."""
        self._plot = None

    def _extent(self) -> Window | None:
        places = [place for curve in self._whole for place in curve.extent(self.view.axis)]
        return (min(places), max(places)) if places else None
