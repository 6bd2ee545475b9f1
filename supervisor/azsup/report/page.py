"""The report: one HTML file that needs no network and runs no script."""

import time
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from azsup import __version__
from azsup.report.comparison import Comparison
from azsup.report.markup import Html, tag
from azsup.report.metric_plots import metric_plots
from azsup.report.results import anchor, results
from azsup.report.run_section import run_section
from azsup.report.search_section import search_section
from azsup.runs.status import RunStatus
from azsup.series.timeline import Timeline
from azsup.sweeps.search.status import searches_named

_OPEN_RUNS = 3
_SIGNATURE = '<meta name="generator" content="azsup">'
_HEAD = Html(
    f'<meta charset="utf-8">{_SIGNATURE}'
    '<meta name="viewport" content="width=device-width,initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURE.encode() in file.read(200)


def report_page(statuses: Sequence[RunStatus]) -> str:
    comparison = Comparison(statuses)
    timelines = {status.name: Timeline(status.folder).read_all() for status in statuses}
    groups = {status.spec.group for status in statuses}
    names = [status.name for status in statuses]
    title = ", ".join(names) if len(names) <= _OPEN_RUNS else f"{len(names)} runs"
    title = (len(groups) == 1 < len(names) and groups.pop()) or title
    made = f"Made by azsup {__version__} on {time.strftime('%Y-%m-%d at %H:%M %Z')}"
    body = [
        tag("h1", title),
        tag("p", made, class_="muted"),
        *map(search_section, searches_named(status.spec.group for status in statuses)),
        *results(comparison),
        *metric_plots(comparison, timelines),
        *(
            run_section(run, timelines[run.name], anchor(comparison, run), len(names) <= _OPEN_RUNS)
            for experiment in comparison.experiments
            for run in experiment.runs
        ),
    ]
    style = Html(files(__package__).joinpath("page.css").read_text(encoding="utf-8"))
    head = tag("head", _HEAD, tag("title", f"{title} · azsup"), tag("style", style))
    return f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}\n"
