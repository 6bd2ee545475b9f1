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


def to_ask(
    tree: Sequence[Process], shells: Collection[int], asked: Collection[Identity]
) -> list[Process]:
    """Who gets the stop signal: the topmost processes that are neither shells nor filters.

    A shell would swallow it, and workers would die of it before their parent could save. A shell
    that runs nothing but `sleep` is itself the script. Nothing below an asked process is chosen.
    """
    pids = {process.pid for process in tree}

    def below(parent: Process) -> list[Process]:
        return [process for process in tree if process.parent == parent.pid]

    def only_sleeps(process: Process) -> bool:
        if process.pid in shells:
            return all(map(only_sleeps, below(process)))
        return process.name == "sleep"

    def choose(process: Process) -> list[Process]:
        if process.identity in asked:
            return []
        if process.pid not in shells:
            return [process]
        lower = [chosen for child in below(process) for chosen in choose(child)]
        return [process, *lower] if only_sleeps(process) else lower

    chosen = [each for root in tree if root.parent not in pids for each in choose(root)]
    has_script = any(p.pid not in shells and p.name not in _FILTERS for p in tree) or asked
    return [process for process in chosen if process.name not in _FILTERS or not has_script]
