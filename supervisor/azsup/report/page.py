"""The report: one HTML file that needs no network and runs no script."""

import time
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from azsup import __version__
from azsup.report.charts import line_chart, series_class
from azsup.report.comparison import Experiment, differences, experiments, metric_names, spread
from azsup.report.markup import Html, table, tag
from azsup.report.run_section import run_section
from azsup.runs.status import RunStatus
from azsup.series.history import History
from azsup.series.series import Axis, Curve
from azsup.units import UNKNOWN, format_duration, format_number, format_progress

_OPEN_PLOTS = 12
_OPEN_RUNS = 3
_AXES: tuple[Axis, Axis] = ("step", "time")
_SIGNATURE = '<meta name="generator" content="azsup">'
_HEAD = Html(
    f'<meta charset="utf-8">{_SIGNATURE}'
    '<meta name="viewport" content="width=device-width,initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_SWITCH = Html('<input type="checkbox" id="by-time">')


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE.encode() in file.read(200)


def report_page(statuses: Sequence[RunStatus]) -> str:
    compared = experiments(statuses)
    groups = {status.spec.group for status in statuses}
    names = [status.name for status in statuses]
    title = ", ".join(names) if len(names) <= _OPEN_RUNS else f"{len(names)} runs"
    title = (len(groups) == 1 < len(names) and groups.pop()) or title
    made = f"Made by azsup {__version__} on {time.strftime('%Y-%m-%d at %H:%M %Z')}"
    body = [
        tag("h1", title),
        tag("p", made, class_="muted"),
        tag("h2", "Runs"),
        _overview(statuses),
        *_plots(statuses, compared),
        *_differences(compared),
        *(
            run_section(status, f"run-{at}", is_open=len(names) <= _OPEN_RUNS)
            for at, status in enumerate(statuses)
        ),
    ]
    style = Html(files(__package__).joinpath("page.css").read_text(encoding="utf-8"))
    head = tag("head", _HEAD, tag("title", f"{title} · azsup"), tag("style", style))
    return f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}\n"


def _overview(statuses: Sequence[RunStatus]) -> Html:
    rows = []
    for at, status in enumerate(statuses):
        fraction, main, cause = status.fraction, status.main_metric, status.snapshot.cause
        state = f"{status.state} ({cause.kind})" if cause else status.state.value
        rows.append(
            [
                tag("a", status.name, href=f"#run-{at}"),
                status.spec.trainer or "command",
                tag("span", state, class_=status.state.value),
                format_progress(fraction),
                format_duration(status.elapsed_s),
                f"{main[0]} {format_number(main[1])}" if main else UNKNOWN,
            ]
        )
    return table(["Run", "Trainer", "State", "Done", "Time", "Metric"], rows, numeric=(3, 4))


def _plots(statuses: Sequence[RunStatus], compared: Sequence[Experiment]) -> Iterator[Html]:
    curves: dict[str, dict[str, Curve]] = {name: {} for name in metric_names(statuses)}
    for status in statuses:
        history = History.of_metrics(status.folder).read_all()
        for name in history.names():
            if (curve := history.curve(name)) and (curve.means or curve.broken):
                curves.setdefault(name, {})[status.name] = curve
    figures = [_figure(name, of_runs, compared) for name, of_runs in curves.items() if of_runs]
    yield tag("h2", "Metrics")
    if not figures:
        yield tag("p", "No metrics were logged.", class_="muted")
        return
    yield tag("label", _SWITCH, " Time along the axis, in place of steps", class_="switch")
    if len(statuses) > 1:
        yield tag("p", *(_key(at, experiment) for at, experiment in enumerate(compared)))
    seeds = ", or over the seeds" if len(compared) < len(statuses) else ""
    shade = f"A line is the mean, and its shade the range, of the values at that point{seeds}."
    yield tag("p", shade, class_="muted")
    yield tag("div", *figures[:_OPEN_PLOTS], class_="plots")
    if more := figures[_OPEN_PLOTS:]:
        yield tag("details", tag("summary", f"{len(more)} more"), tag("div", *more, class_="plots"))


def _figure(name: str, of_runs: dict[str, Curve], compared: Sequence[Experiment]) -> Html:
    charts = []
    for axis in _AXES:
        lines = [
            (at, experiment.label, spread(own, axis))
            for at, experiment in enumerate(compared)
            if (own := [of_runs[run.name] for run in experiment.runs if run.name in of_runs])
        ]
        charts.append(tag("div", line_chart(lines, axis, f"{name} by {axis}"), class_=f"by-{axis}"))
    last = f" {format_number(lines[0][2].last)}" if len(compared) == 1 else ""
    return tag("figure", tag("figcaption", name, tag("span", last, class_="muted")), *charts)


def _key(at: int, experiment: Experiment) -> Html:
    return tag("span", f"{experiment.label} ", class_=f"key {series_class(at)}")


def _differences(compared: Sequence[Experiment]) -> Iterator[Html]:
    if len(compared) > 1:
        yield tag("h2", "Settings that differ")
        differing = differences(compared)
        rows = [
            [_key(at, experiment), *(values[at] for values in differing.values())]
            for at, experiment in enumerate(compared)
        ]
        yield table(["", *differing], rows) if differing else tag("p", "None.", class_="muted")
