"""A keeper's process: its signals, its site and its main loop."""

import os
import select
import signal
from pathlib import Path

from azsup.keeper.context import Context
from azsup.keeper.keeper import Keeper
from azsup.keeper.process.environment import callers_environment
from azsup.keeper.process.shim import become_subreaper
from azsup.keeper.sites import QueueSite, Site
from azsup.keeper.slurm_site import SlurmSite
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import State


def serve(mode: str, path: Path, lock: int | None) -> int:
    become_subreaper()
    folder, environment = RunFolder(path), callers_environment()
    spec, snapshot = folder.read_spec(), folder.read_snapshot()
    site: Site
    if mode == "slurm":
        site = SlurmSite(folder, spec)
        if not site.is_the_runs_job() or (snapshot := folder.read_snapshot()).state.ended:
            site.close()
            return 0
    elif spec.placement.queue:
        site = QueueSite(folder, spec, snapshot, environment)
    else:
        site = Site(folder)
    wakeup = _listen(site)
    keeper = Keeper(Context(folder, spec, snapshot, environment, site))
    if mode == "recover":
        keeper.recover()
    else:
        keeper.begin()
    while not keeper.done:
        wait_s = keeper.tick()
        if not keeper.done and select.select([wakeup], [], [], wait_s)[0]:
            os.read(wakeup, 4096)

    if lock is not None:
        os.close(lock)  # The run can be resumed or removed while its --notify runs.
    site.close()
    if snapshot.state.ended:
        facts = (snapshot.cause.kind, snapshot.cause.message) if snapshot.cause else ()
        keeper.run.notifier.send("ended", snapshot, *facts)
    keeper.run.notifier.finish()
    return int(snapshot.state in (State.FAILED, State.LOST))


def _listen(site: Site) -> int:
    """Returns a descriptor that is readable after any signal that the keeper should wake for."""
    wakeup, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    for number in (signal.SIGTERM, signal.SIGINT):  # How a stop arrives when it cannot be written.
        signal.signal(number, lambda *_: setattr(site, "signalled", True))
    signal.signal(signal.SIGUSR1, lambda *_: setattr(site, "warned", True))
    for number in (signal.SIGURG, signal.SIGCHLD):  # A new request; the shim's exit.
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return wakeup
