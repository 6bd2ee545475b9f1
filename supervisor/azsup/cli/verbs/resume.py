from typing import Annotated

import typer

from azsup.cli import options
from azsup.errors import UserError

EXAMPLE = "azsup resume my-run --set iterations=200 --follow"


def command(
    run: options.Run,
    assignments: options.Assignments = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Follow it, as azsup run does.")
    ] = False,
    timeout: options.Timeout = None,
    stall_timeout: options.StallTimeout = None,
    retries: options.Retries = None,
) -> None:
    """Go on with a paused run, or with an ended one from its checkpoint."""
    from azsup.cli.display import say
    from azsup.cli.follow import Follower, StopOnSignal, say_detached
    from azsup.launch import requests
    from azsup.launch.keepers import current_status
    from azsup.launch.starting import restart_run
    from azsup.runs.catalog import find_run
    from azsup.runs.snapshot import State

    given = {
        "timeout_s": options.seconds("--timeout", timeout),
        "stall_timeout_s": options.seconds("--stall-timeout", stall_timeout),
        "retries": retries,
    }
    policy = {key: value for key, value in given.items() if value is not None}
    folder = find_run(run)
    status, follower = current_status(folder), Follower(folder, from_start=False)
    stopper = StopOnSignal() if follow else None
    if status.state.ended:
        for note in restart_run(folder, assignments or [], **policy):
            say(f"azsup: {note}")
        requests.wait_for(folder, lambda now: now.to_json()["pid"] is not None, patience_s=10)
    elif not status.wanted.pause and status.state is not State.PAUSED:
        raise UserError(f'run "{run}" is already {status.state}')
    elif policy:
        raise UserError(
            "a paused run keeps its limits. Stop it first, and then resume with new ones"
        )
    else:
        if assignments:
            requests.change_settings(folder, assignments)
        requests.unpause(folder)
        requests.wait_for(folder, lambda now: now.state is not State.PAUSED, patience_s=10)
    say(f"resumed {run}", "bold")
    if stopper:
        stopper.attach(folder)
        raise typer.Exit(follower.follow(stopper))
    if status.state.ended:
        say_detached(run)
