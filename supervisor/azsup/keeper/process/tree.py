"""An attempt's processes: finding them and freezing them."""

import signal
from collections.abc import Iterable

from azsup.client.link import ATTEMPT_VARIABLE
from azsup.hardware import processes
from azsup.hardware.processes import Identity, Process
from azsup.runs.snapshot import Attempt

_FREEZE_PASSES = 50


def members(attempt: Attempt, adopted: Iterable[Process] = ()) -> list[Process]:
    """The attempt's living processes, without its shim."""
    if shim := processes.find(attempt.shim):
        return processes.with_descendants([shim])[1:]
    # With no shim to inherit them, they are known by their mark or by having been seen before.
    seen = (processes.find(identity) for identity in (attempt.trainer, *attempt.processes))
    marked = processes.carrying(ATTEMPT_VARIABLE, attempt.token)
    return processes.with_descendants([*filter(None, seen), *marked, *adopted])


def signal_all(targets: Iterable[Process], number: int) -> None:
    for process in targets:
        processes.send(process.identity, number)


def freeze(attempt: Attempt) -> None:
    """Stop every process. A process group would miss torchrun's ranks, and one pass a new fork."""
    stopped: set[Identity] = set()
    for _ in range(_FREEZE_PASSES):
        found = members(attempt)
        if all(process.frozen and process.identity in stopped for process in found):
            return
        signal_all(found, signal.SIGSTOP)
        stopped.update(process.identity for process in found)


def thaw(attempt: Attempt) -> None:
    # Workers first, so that no parent wakes to find them stopped.
    signal_all(reversed(members(attempt)), signal.SIGCONT)
