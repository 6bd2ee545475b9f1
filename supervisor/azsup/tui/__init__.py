"""The dashboard.

`sources` read the runs and the machine in the background. `panes` turn the `ViewState` into lines,
`views` arrange the panes, and the `Canvas` widget repaints the rows that changed.
"""

import gc
import signal
import sys

from azsup.errors import UserError


def open_dashboard(run: str | None) -> None:
    """Show the dashboard until the user quits. `run` may also name a sweep's group."""
    from azsup.runs.catalog import find_runs

    names = [] if run is None else [folder.name for folder in find_runs(run)]
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError("the dashboard needs a terminal. Over SSH use ssh -t; or use: azsup status")
    gc.disable()  # Importing makes many objects and no garbage.
    from azsup.tui.app import Dashboard

    dashboard = Dashboard(names)
    gc.freeze()
    gc.enable()
    # A key passes through three threads, and each may wait this long for one that is reading.
    sys.setswitchinterval(0.0005)
    signal.signal(signal.SIGTERM, lambda *_: dashboard.call_later(dashboard.exit, None, 143))
    dashboard.run()
    if dashboard.return_code:
        sys.exit(dashboard.return_code)
