from typing import Annotated

import typer

from azsup.cli import options

EXAMPLE = "azsup stop my-run"


def command(
    run: options.Run,
    now: Annotated[bool, typer.Option("--now", help="Skip the time to save in.")] = False,
) -> None:
    """Ask a run to save and end, and wait until none of its processes is left."""
    from azsup.cli.display import say
    from azsup.cli.follow import Follower, StopOnSignal
    from azsup.launch import requests
    from azsup.launch.keepers import current_status
    from azsup.runs.catalog import find_run

    folder = find_run(run)
    if (status := current_status(folder)).state.ended:
        say(f"{run} has already ended ({status.state})")
        return
    follower = Follower(folder, from_start=False, with_output=False)
    requests.stop(folder, hurry=now)
    stopper = StopOnSignal(already_asked=True)
    stopper.attach(folder)
    follower.follow(stopper)
