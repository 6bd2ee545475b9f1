from azsup.cli import options

EXAMPLE = "azsup pause my-run"


def command(run: options.Run) -> None:
    """Freeze a run, at a safe point if it has them. It keeps its memory, on the GPU too."""
    from azsup.cli.display import hint, say
    from azsup.launch import requests
    from azsup.runs.catalog import find_run
    from azsup.runs.snapshot import State

    folder = find_run(run)
    requests.pause(folder)
    status = requests.wait_for(
        folder, lambda now: now.state is State.PAUSED or not now.wanted.pause, patience_s=60
    )
    if status.state is State.PAUSED:
        say(f"paused {run}. To go on: {hint('resume', run)}")
    else:
        say(f"{run} is {status.state}" + ("; the pause is pending" if status.wanted.pause else ""))
