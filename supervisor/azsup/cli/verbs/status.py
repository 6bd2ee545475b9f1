from typing import Annotated

import typer

from azsup.cli import completion

EXAMPLE = "azsup status my-run --json"


def command(
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN]",
            help="A run or a sweep. By default, all runs.",
            autocompletion=completion.runs_and_sweeps,
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts; unknown is null.")] = False,
    by: Annotated[str | None, typer.Option(metavar="METRIC", help="Rank by this metric.")] = None,
    lowest: Annotated[
        bool | None, typer.Option("--lowest/--highest", help="Which is best. By default, by name.")
    ] = None,
) -> None:
    """Show each run's state, progress, ETA, GPU use and size; or one run, or a sweep ranked."""
    from azsup.cli.listing import print_status

    print_status(run, as_json, by, lowest)
