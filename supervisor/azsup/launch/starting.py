"""Creating a run, and handing it to a keeper."""

import errno
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from azsup.errors import UserError
from azsup.launch.keepers import start_keeper
from azsup.launch.plans import Plan
from azsup.launch.slurm_jobs import submit_run
from azsup.runs import locks
from azsup.runs.catalog import check_name, group_members, made_up_names
from azsup.runs.folder import RunFolder
from azsup.runs.home import runs_dir
from azsup.runs.snapshot import Snapshot, State
from azsup.runs.spec import Spec


def start_run(plan: Plan, name: str | None = None) -> RunFolder:
    if name is not None:
        check_name(name)
        if group_members(name):
            raise UserError(f'"{name}" already names a sweep. Choose another --name')
    home = runs_dir()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = RunFolder(Path(tempfile.mkdtemp(prefix=".new-", dir=home)))
        try:
            folder, lock = _create(draft, plan, name)
        finally:
            shutil.rmtree(draft.path, ignore_errors=True)
    except OSError as error:
        raise UserError(
            f"cannot create a run in {home}: {error.strerror}. "
            "Mend that, or set AZSUP_HOME to another folder"
        ) from None
    try:
        launch(folder, plan.spec, lock, plan.environment)
    except UserError:
        if plan.spec.placement.slurm is not None:
            shutil.rmtree(folder.path)  # It was refused, and its name should be free to try again.
        raise
    return folder


def launch(folder: RunFolder, spec: Spec, lock: int, environment: Mapping[str, str]) -> None:
    if spec.placement.slurm is None:
        start_keeper(folder, "begin", lock, environment)
    else:
        os.close(lock)
        submit_run(folder, spec, environment)


def submitted(snapshot: Snapshot, spec: Spec) -> Snapshot:
    state = State.STARTING if spec.placement.slurm is None else State.QUEUED
    return snapshot.reopened(state, keep_applied=not spec.trainer)  # A trainer's are in its spec.


def _create(draft: RunFolder, plan: Plan, name: str | None) -> tuple[RunFolder, int]:
    """The folder is made whole and then renamed, so that of two runs only one can get a name."""
    draft.lay_out()
    if plan.initial_files:
        draft.initial_dir.mkdir()
        copy_into(draft.initial_dir, plan.initial_files)
    draft.write_snapshot(submitted(Snapshot(), plan.spec))
    for note in plan.notes:
        draft.journal("note", note)
    lock = locks.acquire(draft.keeper_lock, required=plan.spec.placement.slurm is None)
    assert lock is not None
    for candidate in [name] if name else made_up_names(plan.spec.name):
        path = draft.path.with_name(candidate)
        if path.exists():
            continue
        draft.write_spec(replace(plan.spec, name=candidate))
        try:
            draft.path.rename(path)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
        else:
            return RunFolder(path), lock
    os.close(lock)
    raise UserError(
        f'a run named "{name}" already exists. Choose another --name, resume that one, or remove it'
    )


def copy_into(folder: Path, paths: Sequence[Path]) -> None:
    for path in paths:
        (shutil.copytree if path.is_dir() else shutil.copy)(path, folder / path.name)
