"""Several runs on one plot, and the settings in which they differ."""

from collections.abc import Sequence

from azsup.report.comparison import Experiment, differences, experiments, spread
from azsup.runs.status import RunStatus
from azsup.series.history import History
from azsup.series.series import Curve
from azsup.tui.braille import PlotOptions, Trace, draw_plot
from azsup.tui.cells import Line, column_widths, gap, span, table, width_of, wrapped
from azsup.tui.palette import series_style
from azsup.tui.panes.base import Content, Pane, ScrollingPane, quiet, title
from azsup.tui.panes.plot import plot_hints, reading_note, tag
from azsup.tui.panes.states import number
from azsup.tui.view_state import ViewState


class ComparePane(Pane):
    def __init__(self, view: ViewState) -> None:
        super().__init__(view)
        self.metric: str | None = None
        self.experiments: list[Experiment] = []
        self._spreads: dict[object, Curve] = {}
        self._key: object = None
        self._lines: list[Line] = []

    def compare(self, runs: Sequence[RunStatus], metric: str | None) -> None:
        """Only the one metric is read, so that a hundred runs take little memory."""
        self.metric, self.experiments = metric, experiments(runs)
        known = self.view.compared_histories
        keys = {(run.name, run.spec.created, metric): run for run in runs if metric}
        self.view.compared_histories = {
            key: known.get(key) or History.of_metrics(run.folder, only=[key[2]])
            for key, run in keys.items()
        }

    def content(self, width: int, height: int) -> Content:
        view, traces = self.view, self._traces()
        note = reading_note(list(view.compared_histories.values()))
        heading = title(self.metric or "Compare")
        if not traces:
            return Content(heading, quiet("Reading…" if note else "No metrics to compare.", width))
        growing = any(not run.state.ended for each in self.experiments for run in each.runs)
        options = PlotOptions(view.axis, view.smoothing, view.log_scale, growing)
        if self._key != (key := (traces, options, width, height)):
            self._key, self._lines = key, draw_plot(traces, options, width, height)
        if any(trace.is_band for trace in traces):
            note = note or [span("mean and range over seeds", "muted")]
        return Content(heading, self._lines, note, plot_hints(view))

    def _traces(self) -> list[Trace]:
        view, traces, spreads = self.view, [], {}
        for at, experiment in enumerate(self.experiments if self.metric else ()):
            keys = [(run.name, run.spec.created, str(self.metric)) for run in experiment.runs]
            curves = [c for key in keys if (c := view.compared_histories[key].curve(key[2]))]
            if curves:
                made_of: object = (view.axis, *curves)
                spreads[made_of] = self._spreads.get(made_of) or spread(curves, view.axis)
                mark = tag(view, at, len(self.experiments))
                traces.append(Trace(spreads[made_of], series_style(at), mark, len(curves) > 1))
        self._spreads = spreads
        return traces


class DifferencesPane(ScrollingPane):
    def __init__(self, view: ViewState, plot: ComparePane) -> None:
        super().__init__(view)
        self._plot = plot

    def full_content(self, width: int, height: int) -> Content:
        compared, metric = self._plot.experiments, self._plot.metric
        differing = differences(compared)
        rows = [[[span("  RUN", "muted")], [span(metric or "", "muted")]]]
        for at, experiment in enumerate(compared):
            sign = tag(self.view, at, len(compared)) or "━"
            name = [span(f"{sign} {experiment.label}", f"{series_style(at)} bold")]
            rows.append([name, _latest(experiment, metric)])
        settings = [[[span(key, "muted")] for key in differing]]
        settings += [[[span(v[at])] for v in differing.values()] for at in range(len(compared))]
        whole = [row + more for row, more in zip(rows, settings, strict=True)]
        if sum(column_widths(whole, 10**6)) + 2 * len(whole[0]) - 2 <= width:
            lines = table(whole, width, right={1})
        else:
            heading, *firsts = table(rows, width, right={1})
            lines = [heading]
            for at, first in enumerate(firsts):
                pairs = "  ".join(f"{key}={values[at]}" for key, values in differing.items())
                lines += [first, *([gap(2), *line] for line in wrapped(pairs, width - 2))]
        note = "no setting differs" if len(compared) > 1 and not differing else ""
        hint = [span("mark runs with space, in 1 or 2", "muted")]
        hints = [hint] if width > width_of(hint) else []
        return Content(title("Differences"), lines, [span(note, "muted")] if note else [], hints)


def _latest(experiment: Experiment, metric: str | None) -> Line:
    values = [
        run.snapshot.metrics[metric] for run in experiment.runs if metric in run.snapshot.metrics
    ]
    if len(values) < 2:
        return [number(values[0] if values else None)]
    extremes = [span(" (", "muted"), number(min(values), "muted"), span(" to ", "muted")]
    extremes += [number(max(values), "muted"), span(")", "muted")]
    return [number(sum(value / len(values) for value in values)), *extremes]
