"""An attempt's processes: finding them, freezing them, and choosing which to signal."""

import os
import signal
from collections.abc import Collection, Iterable, Sequence

from azsup.client.link import ATTEMPT_VARIABLE
from azsup.hardware import processes
from azsup.hardware.processes import Identity, Process
from azsup.runs.snapshot import Attempt

_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"})
# Ending the tee of `train.py | tee log` would break the script's pipe while it saves.
_FILTERS = frozenset(
    {"tee", "cat", "grep", "sed", "awk", "gawk", "mawk", "tr", "ts", "cut", "gzip"}
)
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


def is_shell(process: Process) -> bool:
    # A script with a #! line has its own name, so the executable decides.
    try:
        program = os.path.basename(os.readlink(f"/proc/{process.pid}/exe"))
    except OSError:
        program = process.name
    return program in _SHELLS or process.name in _SHELLS


class Layout:
    """The top of a tree: its shells, and the scripts that they run."""

    def __init__(self, tree: Sequence[Process], signalled: Collection[Identity]) -> None:
        self._tree, self._signalled = tree, signalled
        self._shells = {process.pid for process in tree if is_shell(process)}
        self.scripts: list[Process] = []
        """The topmost processes that are not shells. Workers would die before they could save."""
        self.waiting_shells: list[Process] = []
        """Those with a script below them. They would swallow a signal, and then run on."""
        self.idle_shells: list[Process] = []
        """Those that run nothing but `sleep` or a filter."""
        pids = {process.pid for process in tree}
        for root in (process for process in tree if process.parent not in pids):
            self._sort(root)
        if signalled or any(each.name not in _FILTERS for each in self.scripts):
            self.scripts = [each for each in self.scripts if each.name not in _FILTERS]

    def _below(self, parent: Process) -> list[Process]:
        return [process for process in self._tree if process.parent == parent.pid]

    def _is_idle(self, process: Process) -> bool:
        if process.pid in self._shells:
            return all(map(self._is_idle, self._below(process)))
        return process.name == "sleep" or process.name in _FILTERS

    def _sort(self, process: Process) -> None:
        if process.identity in self._signalled:
            return  # What it starts now is part of its save, or of its trap.
        if process.pid not in self._shells:
            self.scripts.append(process)
            return
        (self.idle_shells if self._is_idle(process) else self.waiting_shells).append(process)
        for child in self._below(process):
            self._sort(child)
