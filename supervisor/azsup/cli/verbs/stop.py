from typing import Annotated

import typer

from azsup.cli import options

EXAMPLE = "azsup stop my-run"


def command(
    run: options.RunOrGroup,
    now: Annotated[bool, typer.Option("--now", help="Skip the time to save in.")] = False,
) -> None:
    """Ask a run to save and end, and wait until none of its processes is left."""
    from azsup.cli.display import say
    from azsup.cli.follow import Follower, StopOnSignal, await_keeper_exit
    from azsup.launch import requests
    from azsup.launch.keepers import current_status
    from azsup.runs.catalog import find_runs
    from azsup.schedulers.keepers import check_owner

    folders = find_runs(run)
    if folders[0].name != run:
        from azsup.sweeps.steering import stop_sweep

        going = {folder.name for folder in folders if not folder.has_ended()}
        folders = stop_sweep(run)
    else:
        going = set()
    statuses = [current_status(folder) for folder in folders]
    live = [each.folder for each in statuses if each.name in going or not each.state.ended]
    for status in statuses:
        if "keeper" in status.noticed:
            check_owner(status.folder, "stop")  # Nobody would carry the request out.
    if not live:
        say(f"{run} has already ended ({', '.join(sorted({each.state for each in statuses}))})")
        return
    follower = Follower(live[0], from_start=False, with_output=False)
    stopper = StopOnSignal(already_asked=True, hurry=now)
    stopper.attach(*reversed(live))  # The queued first, or they would take what is freed.
    if len(statuses) == 1:
        follower.follow(stopper)
        return
    for folder in live:
        status = requests.wait_for(folder, lambda status: False)
        await_keeper_exit(status)
        say(f"{folder.name} {status.state}")
