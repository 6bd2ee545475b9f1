from typing import Annotated, Any

import typer

from azsup.cli import completion

EXAMPLE = "azsup status --since 7d --where 'lr>=1e-3'"


def _filter(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Filter, and then rank")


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
    by: Annotated[
        str | None, typer.Option(metavar="METRIC", help="Rank by this metric's best value.")
    ] = None,
    lowest: Annotated[
        bool | None, typer.Option("--lowest/--highest", help="Which is best. By default, by name.")
    ] = None,
    search: Annotated[
        bool, typer.Option("--search", help="Of a search, only its summary: not its trials.")
    ] = False,
    tags: Annotated[list[str] | None, _filter("--tag", "TAG", "With this tag. Repeatable.")] = None,
    since: Annotated[str | None, _filter("--since", "D", "Created in the last D: 7d.")] = None,
    where: Annotated[
        list[str] | None,
        _filter("--where", "RULE", "Of a parameter or a metric: 'val_loss<0.1'. Repeatable."),
    ] = None,
    here: Annotated[bool, _filter("--here", None, "Of this repository or folder.")] = False,
) -> None:
    """Show each run's state, progress, ETA, GPU use and size; or one run, or some ranked."""
    from azsup.cli.listing import print_status

    if search:
        from azsup.cli.searches import print_search_named

        print_search_named(run, as_json)
        return
    print_status(
        run,
        as_json=as_json,
        by=by,
        lowest=lowest,
        tags=tags or (),
        since=since,
        rules=where or (),
        here=here,
    )
