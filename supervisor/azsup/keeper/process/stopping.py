"""The stop sequence: ask, wait for the grace, SIGTERM to all, and SIGKILL 5 s later."""

import signal
from collections.abc import Sequence

from azsup.hardware.processes import Process
from azsup.keeper.process import tree
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Ending

KILL_AFTER_S = 5.0


def hold_shells(ending: Ending, members: Sequence[Process]) -> tree.Layout:
    """Freeze the shells above a script: once it had saved and exited, they would run their rest."""
    layout = tree.Layout(members, ending.signalled)
    tree.signal_all(layout.waiting_shells, signal.SIGSTOP)
    ending.held += [s.identity for s in layout.waiting_shells if s.identity not in ending.held]
    return layout


def ask(
    ending: Ending, members: Sequence[Process], layout: tree.Layout, ask_with: signal.Signals | None
) -> None:
    """During the grace. `ask_with` is None for a trainer that was asked through its orders."""
    for shell in layout.idle_shells:
        # One that was held must not go on to its next line, as bash would after a SIGINT.
        held = shell.identity in ending.held
        _send_once(ending, [shell], signal.SIGTERM if held or not ask_with else ask_with)
    if ask_with is not None:
        _send_once(ending, layout.scripts, ask_with)
    _thaw([process for process in members if process not in layout.waiting_shells])


def escalate(folder: RunFolder, ending: Ending, members: Sequence[Process], now_s: float) -> None:
    """Send what is due by now to those that are still there."""
    if not members:
        return
    count = "1 process" if len(members) == 1 else f"{len(members)} processes"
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
    _thaw(members)


def _thaw(targets: Sequence[Process]) -> None:
    """A frozen process cannot see a signal, whoever froze it."""
    tree.signal_all([process for process in targets if process.frozen], signal.SIGCONT)


def _send_once(ending: Ending, targets: Sequence[Process], number: int) -> None:
    fresh = [process for process in targets if process.identity not in ending.signalled]
    ending.signalled += [process.identity for process in fresh]
    tree.signal_all(fresh, number)
