"""Creating a search, and handing it to its keeper."""

import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from azsup.errors import UserError
from azsup.hardware.machine import read_hardware
from azsup.launch.plans import Plan
from azsup.launch.starting import copy_into
from azsup.runs import files, locks
from azsup.runs.goal import Goal, lower_is_better
from azsup.runs.searches import Progress, Search, SearchFolder
from azsup.runs.spec import Placement, Spec
from azsup.runs.sweeps import Sweep
from azsup.schedulers.queue.submitter import Submitter
from azsup.sweeps.search.keepers import start_keeper

_JOBS_AT_ONCE = 4


def usual_parallel(placement: Placement, trials: int) -> int:
    """As many as can run at once, but at most half, so that the rest can learn from those."""
    if placement.remote:
        room = _JOBS_AT_ONCE
    elif placement.gpus:
        room = len(read_hardware().gpus) // placement.gpus * int(1 / placement.share + 1e-9)
    else:
        room = len(placement.cpu_slots) // max(1, placement.cpus)
    return max(1, min(room, trials // 2))


def known_goal(spec: Spec) -> Goal | None:
    """From `--metric`, or the trainer's own."""
    if spec.goal or (metric := spec.display.main_metric) is None:
        return spec.goal
    return Goal(metric, metric in (spec.display.lower_is_better or ()) or lower_is_better(metric))


def start_search(name: str, search: Search, plan: Plan) -> None:
    """The first trials are submitted here, so that a refusal reaches the user."""
    from azsup.sweeps.search.keeper import SearchKeeper

    folder = SearchFolder.named(name)
    lock = _create(folder, search, plan)
    try:
        keeper = SearchKeeper(folder, plan.environment)
        with folder.exclusively():
            keeper.tick()
            while not keeper.progress.ended and not _has_runs(folder):  # Its points were refused.
                keeper.tick()
        if not _has_runs(folder):
            raise UserError(keeper.progress.reason)
    except (UserError, OSError):
        folder.ticket.unlink(missing_ok=True)
        shutil.rmtree(folder.path, ignore_errors=True)
        os.close(lock)
        raise
    start_keeper(folder, lock)


def _has_runs(folder: SearchFolder) -> bool:
    return bool((sweep := folder.read()) and sweep.runs)


def _create(folder: SearchFolder, search: Search, plan: Plan) -> int:
    """The folder is made whole and then renamed. Returns the keeper's lock."""
    for path in (folder.path.parent, folder.ticket.parent):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = SearchFolder(Path(tempfile.mkdtemp(prefix=".new-", dir=folder.path.parent)))
    try:
        progress = Progress(goal=known_goal(search.template), host=os.uname().nodename)
        files.replace(draft.file, Sweep(folder.name, time.time()), durable=True)
        files.replace(draft.search_file, search, durable=True)
        files.replace(draft.progress_file, replace(progress, written=time.time()), durable=True)
        if plan.initial_files:
            draft.initial_dir.mkdir()
            copy_into(draft.initial_dir, plan.initial_files)
        lock = locks.acquire(draft.keeper_lock)
        assert lock is not None
        if folder.is_in_use():
            raise UserError(f'the name "{folder.name}" has just been taken. Choose another --name')
        shutil.rmtree(folder.path, ignore_errors=True)  # Its runs were deleted by hand.
        Submitter.of_this_process(plan.environment).write(folder.ticket)
        draft.path.rename(folder.path)
    finally:
        shutil.rmtree(draft.path, ignore_errors=True)
    return lock
