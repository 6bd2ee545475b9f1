"""The stop sequence: ask, wait for the grace, SIGTERM to all, and SIGKILL 5 s later."""

import signal
from collections.abc import Sequence

from azsup.hardware.processes import Process
from azsup.keeper import tree
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Ending

KILL_AFTER_S = 5.0


def press(
    folder: RunFolder,
    ending: Ending,
    members: Sequence[Process],
    now_s: float,
    ask_with: signal.Signals | None,
) -> None:
    """Do what is due by now. `ask_with` is None for a trainer that was asked through its orders."""
    if not members:
        return
    count = "1 process" if len(members) == 1 else f"{len(members)} processes"
    # A frozen process cannot see a signal, whoever froze it.
    frozen = [process for process in members if process.frozen]
    if now_s >= ending.terminate_at_s + KILL_AFTER_S:
        if not ending.killed:
            folder.journal("signal", f"sending SIGKILL to {count}")
        ending.killed = True
        tree.signal_all(members, signal.SIGKILL)
    elif now_s >= ending.terminate_at_s:
        if not ending.terminated:
            left = " left behind" if ending.reason == "leftovers" else ""
            folder.journal("signal", f"sending SIGTERM to {count}{left}")
            ending.terminated, ending.signalled = True, []
        _send_once(ending, members, signal.SIGTERM)
    elif ask_with is not None:
        shells = {process.pid for process in members if tree.is_shell(process)}
        _send_once(ending, tree.to_ask(members, shells, ending.signalled), ask_with)
    tree.signal_all(frozen, signal.SIGCONT)


def _send_once(ending: Ending, targets: Sequence[Process], number: int) -> None:
    fresh = [process for process in targets if process.identity not in ending.signalled]
    ending.signalled += [process.identity for process in fresh]
    tree.signal_all(fresh, number)
