"""`python -m azsup.sweeps.search FOLDER LOCK`: the process of a search's keeper."""

import os
import signal
import sys
import time
import traceback
from collections.abc import Mapping
from pathlib import Path

from azsup.errors import UserError
from azsup.runs import files
from azsup.runs.searches import SearchFolder
from azsup.schedulers.queue.submitter import read_submitter
from azsup.sweeps.search.notifying import notify_of_end

_BUSY_TICK_S, _IDLE_TICK_S, _SLURM_TICK_S, _RETRY_S = 0.1, 1.0, 2.0, 10.0
_BUSY_FOR_S = 5.0


def serve(folder: SearchFolder, environment: Mapping[str, str]) -> None:
    """Until the search has ended."""
    from azsup.sweeps.search.keeper import SearchKeeper

    keeper = SearchKeeper(folder, environment)
    while not keeper.progress.ended and folder.search_file.exists():
        try:
            with folder.exclusively():
                keeper.tick()
        except (UserError, OSError) as error:  # A full disk, or a Slurm that is down or refuses.
            keeper.progress.problem = str(error)
            keeper.forget_study()
            try:
                keeper.save()
            except OSError:
                print(error, file=sys.stderr)
            _sleep_unless_stopped(folder, _RETRY_S)
        else:
            busy = time.monotonic() - keeper.active_at < _BUSY_FOR_S
            wait_s = _BUSY_TICK_S if busy else _IDLE_TICK_S
            if not keeper.progress.ended:
                time.sleep(_SLURM_TICK_S if keeper.search.template.placement.remote else wait_s)


def _sleep_unless_stopped(folder: SearchFolder, seconds: float) -> None:
    until = time.monotonic() + seconds
    time.sleep(_IDLE_TICK_S)
    while time.monotonic() < until and not folder.stop_flag.exists():
        time.sleep(_IDLE_TICK_S)


def _give_up(folder: SearchFolder, error: Exception) -> None:
    """Or every command would start another keeper, to crash in the same way."""
    traceback.print_exc()
    progress = folder.read_progress()
    progress.ended = "failed"
    progress.reason = f"its keeper crashed with {type(error).__name__}. See {folder.keeper_log}"
    files.replace(folder.progress_file, progress, durable=True)


def main() -> None:
    if os.fork():  # So that it is nobody's child.
        os._exit(0)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    folder, lock = SearchFolder(Path(sys.argv[1])), int(sys.argv[2])
    if (submitter := read_submitter(folder.ticket)) is None:
        return  # It has just ended.
    submitter.adopt()
    os.environ["AZSUP_HOME"] = str(folder.path.parents[1])
    try:
        serve(folder, submitter.environment)
    except Exception as error:
        _give_up(folder, error)
    folder.ticket.unlink(missing_ok=True)
    if folder.search_file.exists():
        notify_of_end(folder, submitter.environment, then=lambda: os.close(lock))


if __name__ == "__main__":
    main()
