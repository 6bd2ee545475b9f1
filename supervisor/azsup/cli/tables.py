"""Several runs, a line each."""

from collections.abc import Sequence

from rich.text import Text

from azsup.cli.display import Cell, print_table, say, state_text, text
from azsup.cli.summary import gpu_text, metric_text
from azsup.launch.ranking import rank
from azsup.runs.secrets import mask_value
from azsup.runs.status import RunStatus
from azsup.units import (
    format_bytes,
    format_duration,
    format_number,
    format_progress,
)


def _state(status: RunStatus) -> Text:
    snapshot, state = status.snapshot, state_text(status.state)
    if snapshot.cause and snapshot.cause.kind != status.state:
        state.append_text(text(f" ({snapshot.cause.kind})"))
    elif status.warnings and not status.state.ended:
        state.append(f" (! {status.warnings[0][0]})", "yellow")
    return state


def print_runs(statuses: Sequence[RunStatus]) -> None:
    if not statuses:
        say("no runs yet. Start one with: azsup run")
        return
    rows: list[list[Cell]] = [
        [
            status.name,
            _state(status),
            format_progress(status.fraction),
            format_duration(status.elapsed_s),
            format_duration(status.eta_s),
            metric_text(status)[:40],
            gpu_text(status),
            format_bytes(status.snapshot.size_bytes),
        ]
        for status in statuses
    ]
    print_table(rows, ["NAME", "STATE", "DONE", "TIME", "ETA", "METRIC", "GPU", "SIZE"])


def print_ranking(
    statuses: Sequence[RunStatus], metric: str | None = None, lowest: bool | None = None
) -> None:
    metric, lower, ranked = rank(statuses, metric, lowest)
    keys = list(statuses[0].spec.grid)
    rows: list[list[Cell]] = [
        [
            status.name,
            _state(status),
            format_progress(status.fraction),
            *(mask_value(key, status.spec.grid.get(key, "")) for key in keys),
            format_number(status.snapshot.metrics.get(metric or "")),
        ]
        for status in ranked
    ]
    title = f"{metric} ({'lowest' if lower else 'highest'} first)" if metric else "METRIC"
    print_table(rows, ["NAME", "STATE", "DONE", *keys, title])
