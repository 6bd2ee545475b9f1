"""A keeper's process: its signals, its scheduler and its main loop."""

import os
import signal
from pathlib import Path

from azsup.hardware.processes import wait_for_exit
from azsup.keeper.loop import Keeper
from azsup.keeper.process.environment import callers_environment
from azsup.keeper.process.shim import become_subreaper
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import State
from azsup.schedulers import scheduler_for
from azsup.schedulers.base import Scheduler


def serve(mode: str, path: Path, lock: int | None) -> int:
    become_subreaper()
    folder, environment = RunFolder(path), callers_environment()
    spec = folder.read_spec()
    scheduler = scheduler_for(folder, spec)
    if not scheduler.enter(environment) or (snapshot := folder.read_snapshot()).state.ended:
        scheduler.close()
        return 0
    wakeup = _listen(scheduler)
    keeper = Keeper(folder, spec, snapshot, environment, scheduler)
    if mode == "recover":
        keeper.recover()
    else:
        keeper.begin()
    while not keeper.done:
        wait_s = keeper.tick()
        if not scheduler.tend(snapshot):
            break
        if not keeper.done and wait_for_exit(keeper.awaited(), wait_s, wakeup):
            os.read(wakeup, 4096)

    if lock is not None:
        os.close(lock)  # The run can be resumed or removed while its --notify runs.
    scheduler.close()
    if snapshot.state.ended:
        keeper.notifier.send("ended", keeper.status)
    keeper.notifier.finish()
    return int(snapshot.state in (State.FAILED, State.LOST))


def _listen(scheduler: Scheduler) -> int:
    """Returns a descriptor that is readable after any signal that the keeper should wake for."""
    wakeup, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, lambda number, _: scheduler.hear(number))
    for number in (signal.SIGURG, signal.SIGCHLD):  # A new request; the shim's exit.
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return wakeup
