"""Starting keepers, and making sure that what is read of a run is true."""

import os
import signal
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal

from azsup.client.link import ATTEMPT_VARIABLE
from azsup.errors import UserError
from azsup.hardware import processes
from azsup.runs import locks
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Cause, State
from azsup.runs.status import RunStatus

_TAKEOVER_PATIENCE_S = 10.0
_SILENT_HOST_S = 180.0


def start_keeper(
    folder: RunFolder, mode: Literal["begin", "recover"], lock: int, environment: Mapping[str, str]
) -> None:
    """Hand the keeper's lock, which is held all the while, to a new detached keeper."""
    import subprocess

    from azsup.schedulers.logout import scope_prefix

    command = [sys.executable, "-P", "-m", "azsup.keeper", mode, str(folder.path), str(lock)]
    try:
        try:
            log = os.open(folder.keeper_log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError:
            log = os.open(os.devnull, os.O_WRONLY)
        with open(log, "ab") as output:
            subprocess.run(
                [*scope_prefix(), *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd="/",
                env=environment,
                pass_fds=[lock],
                start_new_session=True,
                check=True,
            )
    except subprocess.CalledProcessError:
        raise UserError(f"the keeper could not start. See {folder.keeper_log}") from None
    finally:
        os.close(lock)


def current_status(folder: RunFolder) -> RunStatus:
    """The run's true status. If its keeper has died, a new one is started first."""
    status = RunStatus.stored(folder)
    if status.spec.placement.slurm is not None and not status.state.ended:
        from azsup.launch.slurm_jobs import judge

        return judge(status)
    if _is_true(status):
        return status
    if ATTEMPT_VARIABLE in os.environ:
        return _unkept(status)  # A keeper started from inside a run would be ended with that run.
    _revive(status)
    give_up_at = time.monotonic() + _TAKEOVER_PATIENCE_S
    while True:
        kept = locks.is_held(folder.keeper_lock)
        if _is_true(status := RunStatus.stored(folder)):
            return status
        if not kept or time.monotonic() > give_up_at:
            return _unkept(status)
        time.sleep(0.02)


def current_statuses(folders: Iterable[RunFolder]) -> tuple[list[RunStatus], list[str]]:
    """The runs that can be read, oldest first, and what is wrong with each of the others."""
    statuses, problems = [], []
    for folder in folders:
        try:
            statuses.append(current_status(folder))
        except (UserError, OSError) as error:
            if folder.path.exists():
                problems.append(str(error))
    return sorted(statuses, key=lambda status: status.spec.created), problems


def _is_true(status: RunStatus) -> bool:
    snapshot, folder = status.snapshot, status.folder
    if snapshot.state.ended:
        return True
    if not snapshot.is_from_here:
        # Another machine's pids mean nothing here: its heartbeat and its locks speak for it.
        held = locks.is_held(folder.keeper_lock) or locks.is_held(folder.attempt_lock)
        return held or time.time() - snapshot.written < _SILENT_HOST_S
    if snapshot.keeper is None:  # It is being launched.
        return locks.is_held(folder.keeper_lock) and snapshot.cause is None
    return processes.find(snapshot.keeper) is not None


def _revive(status: RunStatus) -> None:
    from azsup.keeper.process.environment import callers_environment, restored, without_ours
    from azsup.launch.origin import differences
    from azsup.runs.crashes import is_backing_off

    folder = status.folder
    lock = locks.acquire(folder.keeper_lock)
    if lock is None:
        return  # Another command is at it.
    snapshot = folder.read_snapshot()
    if snapshot.state.ended or is_backing_off(folder):
        os.close(lock)
        return
    shim = processes.find(snapshot.attempt.shim) if snapshot.attempt else None
    # The shim still has the variables that were too secret to record.
    inherited = without_ours(processes.environment(shim.pid)) if shim else {}
    caller = callers_environment()
    if not inherited and not snapshot.live_attempt:
        for note in differences(status.spec.origin, caller):
            folder.journal("warning", note)
    environment = inherited or restored(status.spec.origin, caller)
    start_keeper(folder, "recover", lock, environment)


def _unkept(status: RunStatus) -> RunStatus:
    """No keeper could take over, so the locks must speak."""
    folder, snapshot = status.folder, status.snapshot
    if locks.is_held(folder.attempt_lock):
        status.noticed["keeper"] = f"no keeper is watching it. See {folder.keeper_log}"
        return replace(status, snapshot=replace(snapshot, keeper=None))
    cause = Cause(
        "lost", "its processes are gone, and no keeper could start", f"See {folder.keeper_log}"
    )
    snapshot.rewind_clock()
    if snapshot.attempt:
        snapshot.attempt.over = True
    return replace(status, snapshot=replace(snapshot, state=State.LOST, cause=cause))


def wake_keeper(status: RunStatus, number: int = signal.SIGURG) -> bool:
    """Have a keeper on this machine look now. It would within half a second anyway."""
    keeper = status.snapshot.keeper if status.spec.placement.slurm is None else None
    return keeper is not None and processes.send(keeper, number)
