"""A script that has raised an exception, and cannot exit."""

import signal
from collections.abc import Sequence

from azsup.hardware import processes
from azsup.hardware.processes import Process
from azsup.keeper.diagnosis.postmortem import masked
from azsup.keeper.observations import Fault
from azsup.keeper.process.roles import Roles
from azsup.keeper.process.stacks import ask_for_stacks
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Attempt, Uncaught
from azsup.runs.spec import Policy

_LOOK_INTERVAL_S = 1.5
_SAVING_BYTES = 1 << 18  # Written between two looks, by a thread that finishes a checkpoint.
# Where an exiting interpreter waits for its threads, and for its `multiprocessing` children.
_JOINING = ("_shutdown", "_exit_function")


class BlockedExits:
    """One that only waits for a thread is ended at once. Any other, which may be saving or
    uploading on its way out, has the grace.
    """

    def __init__(self, folder: RunFolder, policy: Policy) -> None:
        self._folder, self._grace_s = folder, policy.grace_s
        self._look_at_s = 0.0
        self._written: dict[int, int] = {}

    def find(self, attempt: Attempt, members: Sequence[Process], now_s: float) -> Fault | None:
        if now_s < self._look_at_s:
            return None
        self._look_at_s = now_s + _LOOK_INTERVAL_S
        alive = {process.pid: process for process in members}
        for raised in attempt.raised:
            if raised.pid in alive and _matters(raised, attempt, members):
                waited_s = now_s - raised.clock_s
                overdue = waited_s > max(self._grace_s, 2 * _LOOK_INTERVAL_S)
                if self._only_waits(alive[raised.pid], attempt) or overdue:
                    cause = masked(self._folder, attempt.raised[0].cause)
                    return Fault("raised", cause, f"it cannot exit after {cause.message}")
        return None

    def _only_waits(self, process: Process, attempt: Attempt) -> bool:
        before = self._written.get(process.pid)
        written = self._written[process.pid] = processes.written_bytes(process.pid)
        if before is None or written - before > _SAVING_BYTES:
            return False
        threads = ask_for_stacks(process, self._folder.stacks_file(attempt.number)).threads
        return bool(threads) and any(frame.function in _JOINING for frame in threads[0])


def _matters(raised: Uncaught, attempt: Attempt, members: Sequence[Process]) -> bool:
    """Training can go on without a helper or a monitor, but not without a rank."""
    if raised.rank is not None or raised.pid in attempt.reporting:
        return True
    roles = Roles(members, signal.SIGTERM, attempt.reporting)
    return [each.pid for each in roles.trainers] == [raised.pid]
