from azsup.cli import options

EXAMPLE = "azsup tui my-run"


def command(run: options.RunOrNewest = None) -> None:
    """Open the dashboard, on a run or a sweep. Quitting it leaves the runs going."""
    from azsup.tui import open_dashboard

    open_dashboard(run)
