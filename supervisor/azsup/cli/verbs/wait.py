import typer

from azsup.cli import options

EXAMPLE = "azsup wait my-run && azsup export my-run --out model"


def command(run: options.Run) -> None:
    """Wait for a run to end, and exit with its status. Ctrl-C leaves the run going."""
    from azsup.cli.follow import Follower
    from azsup.runs.catalog import find_run

    raise typer.Exit(Follower(find_run(run), from_start=False, with_output=False).follow())
