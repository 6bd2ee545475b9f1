import typer

from azsup.cli import options

EXAMPLE = "azsup wait my-run && azsup export my-run --out model"


def command(run: options.RunOrGroup) -> None:
    """Wait for a run to end, and exit with its status. Ctrl-C leaves the run going."""
    from azsup.cli.follow import Follower
    from azsup.cli.tables import print_ranking
    from azsup.launch.requests import wait_for
    from azsup.runs.catalog import find_runs

    folders = find_runs(run)
    if folders[0].name == run:
        raise typer.Exit(Follower(folders[0], from_start=False, with_output=False).follow())
    statuses = [wait_for(folder, lambda status: False) for folder in folders]
    print_ranking(statuses)
    raise typer.Exit(next((each.exit_status for each in statuses if each.exit_status), 0))
