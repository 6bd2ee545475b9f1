"""What `status` prints. Apart from the verb, so that `status --json` need not import Typer."""

import json

from azsup.errors import UserError, did_you_mean
from azsup.launch.keepers import current_status, current_statuses
from azsup.runs.catalog import all_runs, find_runs
from azsup.runs.status import RunStatus


def print_status(
    run: str | None, as_json: bool, by: str | None = None, lowest: bool | None = None
) -> None:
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
            from azsup.launch.ranking import rank

            statuses = rank(statuses, by, lowest)[2]
        print(json.dumps([status.to_json() for status in statuses]), flush=True)
    else:
        from azsup.cli.tables import print_ranking, print_runs

        print_ranking(statuses, by, lowest) if ranked else print_runs(statuses)
    for problem in problems:
        from azsup.cli.display import warn

        warn(problem)


def _print_one(status: RunStatus, as_json: bool) -> None:
    if as_json:
        print(json.dumps(status.to_json()))
    else:
        from azsup.cli.summary import print_summary

        print_summary(status)
