"""Ending a run that has no keeper."""

from azsup.keeper.context import Context
from azsup.keeper.lifecycle import End
from azsup.runs.snapshot import Cause, State
from azsup.runs.status import RunStatus
from azsup.schedulers.base import Scheduler


def end_without_keeper(
    status: RunStatus, state: State, cause: Cause | None = None, cancelled: str | None = None
) -> RunStatus:
    """Write down the end of a run that has no keeper to do so."""
    folder, spec = status.folder, status.spec
    run = Context(folder, spec, status.snapshot, {}, Scheduler(folder, spec))
    run.abandon_attempt()
    status.snapshot.cancelled = cancelled
    run.end(End(state, cause))
    return status
