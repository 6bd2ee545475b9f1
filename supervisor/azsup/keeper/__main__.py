"""`python -m azsup.keeper begin|recover LOCK FOLDER`, started by `azsup.launch`."""

import contextlib
import os
import select
import signal
import sys
from pathlib import Path

_TICK_S = 0.5
_BUSY_TICK_S = 0.05


def main() -> None:
    mode, lock, path = sys.argv[1:]
    if os.fork():  # So that the keeper is nobody's child, and nobody has to reap it.
        os._exit(0)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGTERM, signal.SIGINT})

    from azsup.keeper.environment import callers_environment
    from azsup.keeper.keeper import Keeper
    from azsup.keeper.shim import become_subreaper
    from azsup.runs.folder import RunFolder

    become_subreaper()
    keeper = Keeper(RunFolder(Path(path)), callers_environment())

    def stop(*_: object) -> None:
        keeper.signalled_to_stop = True

    wakeup, alarm = os.pipe()
    os.set_blocking(alarm, False)
    signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
    signal.signal(signal.SIGTERM, stop)  # How a stop arrives when it cannot be written.
    signal.signal(signal.SIGINT, stop)
    for number in (signal.SIGURG, signal.SIGCHLD):  # A new request; the shim's exit.
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())

    if mode == "begin":
        keeper.begin()
    else:
        keeper.recover()
    snapshot = keeper.snapshot
    while not snapshot.state.ended:
        keeper.tick()
        wait_s = 0 if snapshot.state.ended else _BUSY_TICK_S if keeper.busy else _TICK_S
        if select.select([wakeup], [], [], wait_s)[0]:
            os.read(wakeup, 4096)

    with contextlib.suppress(OSError):
        os.close(int(lock))  # The run can be resumed or removed while its --notify runs.
    cause = snapshot.cause
    keeper.notifier.send("ended", snapshot, *((cause.kind, cause.message) if cause else ()))
    keeper.notifier.finish()
    os._exit(0)  # Not even a hung NVML call can hold this up.


if __name__ == "__main__":
    main()
