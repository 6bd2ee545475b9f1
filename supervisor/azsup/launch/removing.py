"""Removing an ended run."""

import contextlib
import os
import shutil

from azsup.errors import UserError
from azsup.launch.keepers import current_status
from azsup.runs import locks
from azsup.runs.folder import RunFolder


def remove_run(folder: RunFolder) -> None:
    with folder.exclusively():
        with contextlib.suppress(UserError):  # One that cannot be read can still be removed.
            current_status(folder)
        lock = locks.acquire(folder.keeper_lock, patience_s=0.5, required=False)
        try:
            state = folder.read_snapshot().state
            readable = folder.spec_file.exists() and folder.state_file.exists()
            if lock is None or locks.is_held(folder.attempt_lock) or (readable and not state.ended):
                raise UserError(f'run "{folder.name}" is {state}. Stop it first, with azsup stop')
            # Out of sight at once, however long the deleting takes.
            hidden = folder.path.rename(folder.path.with_name(f".removed-{os.urandom(4).hex()}"))
        finally:
            if lock is not None:
                os.close(lock)
    shutil.rmtree(hidden)
