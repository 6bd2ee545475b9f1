from azsup.cli import options
from azsup.errors import UserError

EXAMPLE = "azsup rm old-run older-run"


def command(runs: options.Runs) -> None:
    """Delete ended runs or sweeps, with their checkpoints. A live run is refused."""
    from azsup.cli.display import say
    from azsup.launch.removing import remove_run
    from azsup.runs.catalog import find_runs, group_of
    from azsup.sweeps.steering import remove_if_empty

    refusals, sweeps = [], set()
    # Every name is looked up first, so that a typo removes nothing.
    for folder in {each.name: each for name in runs for each in find_runs(name)}.values():
        sweeps.add(group_of(folder))
        try:
            remove_run(folder)
        except UserError as error:
            refusals.append(str(error))
        else:
            say(f"removed {folder.name}")
    for sweep in filter(None, sweeps):
        remove_if_empty(sweep)
    if refusals:
        raise UserError("\n".join(refusals))
