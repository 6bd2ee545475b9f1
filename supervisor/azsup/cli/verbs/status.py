import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from azsup.runs.status import RunStatus

EXAMPLE = "azsup status my-run --json"


def command(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="By default, all.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts; unknown is null.")] = False,
) -> None:
    """Show each run's state, progress, ETA, GPU use and size; or one run in full."""
    from azsup.launch.keepers import current_status, current_statuses
    from azsup.runs.catalog import all_runs, find_run

    if run is not None:
        status = current_status(find_run(run))
        if as_json:
            print(json.dumps(status.to_json()))
        else:
            from azsup.cli.summary import print_summary

            print_summary(status)
        return
    statuses, problems = current_statuses(all_runs())
    if as_json:
        print(json.dumps([status.to_json() for status in statuses]))
    else:
        _print_runs(statuses)
    sys.stdout.flush()
    for problem in problems:
        from azsup.cli.display import warn

        warn(problem)


def _print_runs(statuses: "list[RunStatus]") -> None:
    from azsup.cli.display import Cell, print_table, say, state_text, text
    from azsup.cli.summary import gpu_text, metric_text, progress_text
    from azsup.units import format_bytes, format_duration

    if not statuses:
        say("no runs yet. Start one with: azsup run")
        return
    rows: list[list[Cell]] = []
    for status in statuses:
        snapshot, state = status.snapshot, state_text(status.state)
        if snapshot.cause and snapshot.cause.kind != status.state:
            state.append_text(text(f" ({snapshot.cause.kind})"))
        elif snapshot.warnings and not status.state.ended:
            state.append(f" ({next(iter(snapshot.warnings)).split()[0]}?)", "yellow")
        rows.append(
            [
                status.name,
                state,
                progress_text(status),
                format_duration(status.elapsed_s),
                format_duration(status.eta_s),
                metric_text(status)[:40],
                gpu_text(status),
                format_bytes(snapshot.size_bytes),
            ]
        )
    print_table(rows, ["NAME", "STATE", "DONE", "TIME", "ETA", "METRIC", "GPU", "SIZE"])
