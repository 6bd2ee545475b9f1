"""Creating a run, going on with an ended one, and removing one."""

import contextlib
import errno
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from azsup.errors import UserError
from azsup.hardware.processes import boot_id
from azsup.keeper.environment import callers_environment, restored
from azsup.launch.keepers import current_status, start_keeper
from azsup.launch.origin import differences
from azsup.launch.plans import Plan
from azsup.launch.slurm_jobs import submit_run
from azsup.runs import locks
from azsup.runs.catalog import check_name, group_members, made_up_names
from azsup.runs.folder import RunFolder
from azsup.runs.home import runs_dir
from azsup.runs.snapshot import Snapshot, State
from azsup.runs.spec import Spec
from azsup.runs.status import RunStatus
from azsup.runs.wanted import clear_wanted, read_wanted, want_settings
from azsup.units import format_duration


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
        _launch(folder, plan.spec, lock, plan.environment)
    except UserError:
        if plan.spec.placement.slurm is not None:
            shutil.rmtree(folder.path)  # It was refused, and its name should be free to try again.
        raise
    return folder


def _launch(folder: RunFolder, spec: Spec, lock: int, environment: Mapping[str, str]) -> None:
    if spec.placement.slurm is None:
        start_keeper(folder, "begin", lock, environment)
    else:
        os.close(lock)
        submit_run(folder, spec, environment)


def _submitted(snapshot: Snapshot, spec: Spec) -> Snapshot:
    return replace(
        snapshot,
        state=State.STARTING if spec.placement.slurm is None else State.QUEUED,
        host=os.uname().nodename,
        boot=boot_id(),
        submitted=time.time(),
        keeper=None,
        cause=None,
        last_failure=None,
        exit_code=None,
        failures=0,
        furthest_step=None,
        warnings={},
        lowered={},
    )


def _create(draft: RunFolder, plan: Plan, name: str | None) -> tuple[RunFolder, int]:
    """The folder is made whole and then renamed, so that of two runs only one can get a name."""
    draft.lay_out()
    if plan.initial_files:
        draft.initial_dir.mkdir()
        copy_into(draft.initial_dir, plan.initial_files)
    draft.write_snapshot(_submitted(Snapshot(), plan.spec))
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


def restart_run(folder: RunFolder, assignments: Sequence[str] = (), **policy: Any) -> list[str]:
    """Start a new attempt of an ended run. Returns what the user should know."""
    with folder.exclusively():
        status = current_status(folder)
        if not status.state.ended:
            raise UserError(f'run "{folder.name}" is already {status.state}')
        # Changes that were still pending when it ended apply now.
        status.snapshot.applied |= read_wanted(folder).settings
        spec, notes = _changed_spec(status, assignments, policy)
        lock = locks.acquire(
            folder.keeper_lock, patience_s=5, required=spec.placement.slurm is None
        )
        if lock is None:
            raise UserError(f'run "{folder.name}" is still ending. Try again')
        try:
            _reopen(status, spec)
        except OSError:
            os.close(lock)
            raise
        caller = callers_environment()
        try:
            _launch(folder, spec, lock, restored(spec.origin, caller))
        except UserError:
            folder.write_snapshot(status.snapshot)  # It stays as it ended.
            raise
    return notes + differences(spec.origin, caller)


def _changed_spec(
    status: RunStatus, assignments: Sequence[str], policy: dict[str, Any]
) -> tuple[Spec, list[str]]:
    spec, notes = replace(status.spec, policy=replace(status.spec.policy, **policy)), []
    limit_s = spec.policy.timeout_s
    if limit_s is not None and status.elapsed_s >= limit_s:
        if "timeout_s" in policy:
            used = format_duration(status.elapsed_s)
            raise UserError(
                f"--timeout counts all attempts, and {used} are used. Give a longer one"
            )
        spec = replace(spec, policy=replace(spec.policy, timeout_s=None))
        notes.append(f"its --timeout of {format_duration(limit_s)} is used up, so it now has none")
    if spec.trainer:
        spec = _with_this_azsup(spec)
    for path, what in ((spec.origin.cwd, "folder"), (spec.origin.executable, "program")):
        if not os.path.exists(path):
            raise UserError(f"the run's {what}, {path}, no longer exists. Restore it, then resume")
    if spec.trainer:
        from azsup.launch.trainers import resumed_settings

        settings, adjustments = resumed_settings(status, spec.trainer, assignments)
        return replace(
            spec, settings=settings, fit_at_start=spec.placement.waits
        ), notes + adjustments
    if assignments:
        raise UserError(
            f'"{status.name}" is a plain command, which has no settings to resume with. '
            "Resume it, and then use azsup set"
        )
    if status.starts_afresh:
        notes.append(
            "it has no reported checkpoint and no --resume-args: the same command runs again"
        )
    return spec, notes


def _with_this_azsup(spec: Spec) -> Spec:
    """A trainer is part of the installation, which may have been upgraded or moved."""
    before, cwd = spec.origin.executable, spec.origin.cwd
    python = next((word for word in spec.command if os.path.isabs(word) and word != "/bin/sh"), "")
    origin = replace(
        spec.origin,
        executable=sys.executable if before == python else before,
        cwd=cwd if os.path.isdir(cwd) else os.getcwd(),
    )
    command = [sys.executable if word == python else word for word in spec.command]
    return replace(spec, command=command, origin=origin)


def _reopen(status: RunStatus, spec: Spec) -> None:
    folder, snapshot = status.folder, _submitted(status.snapshot, spec)
    for each in (folder.output_dir, folder.reports_dir, folder.checkpoints_dir):
        each.mkdir(exist_ok=True)  # A copy may have left the empty ones out.
    folder.fill_reserve()
    clear_wanted(folder)
    folder.write_spec(spec)
    if spec.trainer:
        snapshot.applied = {}  # They are in the spec now.
    else:
        want_settings(folder, snapshot.applied)
    if spec.placement.slurm is not None:
        folder.write_job(None)  # Or the last job's end would be taken for this one's.
    folder.write_snapshot(snapshot)
    before = status.spec.values()
    changes = [f"{key}={value}" for key, value in spec.values().items() if before.get(key) != value]
    text = f"resumed with {', '.join(changes)}" if changes else "resumed"
    folder.journal("state", text, state=State.STARTING)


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
