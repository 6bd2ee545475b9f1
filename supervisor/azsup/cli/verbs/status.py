import json
from typing import TYPE_CHECKING, Annotated

import typer

from azsup.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from azsup.runs.status import RunStatus

EXAMPLE = "azsup status my-run --json"


def command(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="A run or a sweep. By default, all runs.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts; unknown is null.")] = False,
    by: Annotated[str | None, typer.Option(metavar="METRIC", help="Rank by this metric.")] = None,
    lowest: Annotated[
        bool | None, typer.Option("--lowest/--highest", help="Which is best. By default, by name.")
    ] = None,
) -> None:
    """Show each run's state, progress, ETA, GPU use and size; or one run, or a sweep ranked."""
    from azsup.launch.keepers import current_status, current_statuses
    from azsup.runs.catalog import all_runs, find_runs

    folders = all_runs() if run is None else find_runs(run)
    if run is not None and folders[0].name == run:
        _print_one(current_status(folders[0]), as_json)
        return
    statuses, problems = current_statuses(folders)
    names = {name for status in statuses for name in status.snapshot.metrics}
    if by is not None and names and by not in names:
        raise UserError(f'no run has a metric "{by}".{did_you_mean(by, names)}')
    ranked = bool(statuses) and (run is not None or by is not None)
    if as_json:
        if ranked:
            from azsup.launch.sweeps import rank

            statuses = rank(statuses, by, lowest)[2]
        print(json.dumps([status.to_json() for status in statuses]), flush=True)
    else:
        from azsup.cli.tables import print_ranking, print_runs

        print_ranking(statuses, by, lowest) if ranked else print_runs(statuses)
    for problem in problems:
        from azsup.cli.display import warn

        warn(problem)


def _print_one(status: "RunStatus", as_json: bool) -> None:
    if as_json:
        print(json.dumps(status.to_json()))
    else:
        from azsup.cli.summary import print_summary

        print_summary(status)
