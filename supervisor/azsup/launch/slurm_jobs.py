"""A run as a Slurm job: submitting it, and judging it from the login node."""

import contextlib
import shlex
import sys
import time
from collections.abc import Mapping
from dataclasses import replace

from azsup.errors import UserError
from azsup.keeper.diagnosis import causes
from azsup.keeper.loop import end_without_keeper
from azsup.keeper.publishing import HEARTBEAT_S
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Cause, State
from azsup.runs.spec import Spec
from azsup.runs.status import RunStatus
from azsup.schedulers.slurm import commands as slurm
from azsup.schedulers.slurm import endings
from azsup.units import format_duration

_SUBMIT_PATIENCE_S = 90.0
_SHARED_DISK_LAG_S = 60.0
_KEEPERS_OWN_STOP_S = 20.0  # After the grace: SIGTERM, SIGKILL and writing it down.


def submit_run(folder: RunFolder, spec: Spec, environment: Mapping[str, str]) -> str:
    """Returns the job's id. A refusal raises `UserError` with Slurm's own words."""
    if "\\" in str(folder.path):
        raise UserError("Slurm cannot write to a path with a backslash. Choose another name")
    keeper = [sys.executable, "-P", "-m", "azsup.keeper", "slurm", str(folder.path)]
    log = str(folder.keeper_log).replace("%", "%%")
    # The last of a repeated option wins: the user's follow the defaults, and the keeper's needs
    # follow theirs.
    options = [f"--job-name={folder.name}", "--requeue", *(spec.placement.slurm or [])]
    options += ["--chdir=/", f"--output={log}", f"--error={log}", "--open-mode=append"]
    folder.write_job(None)
    try:
        job = slurm.submit(options, f"#!/bin/sh\nexec {shlex.join(keeper)}\n", environment)
    except slurm.SlurmError as error:
        raise UserError(f"Slurm did not take the job: {error}") from None
    folder.write_job(job)
    folder.journal("state", f"submitted as Slurm job {job}", state=State.QUEUED)
    return job


def judge(status: RunStatus) -> RunStatus:
    """The true status of a run that is not known to have ended. No pid or lock comes into it."""
    folder, snapshot = status.folder, status.snapshot
    job, submitted = folder.read_job()
    if job is None:
        if time.time() - max(submitted, snapshot.submitted) < _SUBMIT_PATIENCE_S:
            return status
        return end_without_keeper(
            status, State.LOST, causes.LOST.cause([], "its submission was cut short")
        )
    jobs = slurm.my_jobs()
    if jobs.problem:
        heard = f"last heard from {format_duration(time.time() - snapshot.written)} ago"
        status.noticed["slurm"] = f"Slurm cannot be reached ({jobs.problem}); {heard}"
        return status
    state, reason = jobs.states.get(job, ("PENDING" if jobs.asked < submitted else "", ""))
    if not state or state in slurm.OVER:
        return status if jobs.asked < snapshot.written else _after_job(status, job, state)
    waiting = state in slurm.WAITING and (snapshot.keeper is None or jobs.asked > snapshot.written)
    if status.wanted.stop and (waiting or _stop_is_overdue(status)):
        with contextlib.suppress(slurm.SlurmError):
            slurm.cancel(job)
            if waiting and snapshot.state is State.QUEUED:
                return end_without_keeper(status, State.STOPPED)
    if waiting or state == "SUSPENDED":
        snapshot.rewind_clock()
    if waiting:
        if snapshot.attempt:
            snapshot.attempt.over = True
        why = f"Slurm job {job}" + (f" ({reason})" if reason not in ("", "None") else "")
        return replace(
            status, snapshot=replace(snapshot, state=State.QUEUED, keeper=None, waiting_for=why)
        )
    if state == "SUSPENDED":
        status.noticed["slurm"] = f"Slurm has suspended job {job}"
        return replace(status, snapshot=replace(snapshot, state=State.PAUSED), suspended=True)
    if snapshot.keeper and (silent_s := time.time() - snapshot.written) > 9 * HEARTBEAT_S:
        status.noticed["slurm"] = f"no word from {snapshot.host} for {format_duration(silent_s)}"
    return status


def _stop_is_overdue(status: RunStatus) -> bool:
    try:
        asked = (status.folder.wanted_dir / "stop").stat().st_mtime
    except OSError:
        return False
    return time.time() - asked > status.spec.policy.grace_s + _KEEPERS_OWN_STOP_S


def _after_job(status: RunStatus, job: str, state: str) -> RunStatus:
    """The job is over, and its keeper did not get to say so."""
    status = RunStatus.stored(status.folder)
    lagging = time.time() - status.snapshot.written < _SHARED_DISK_LAG_S
    if (
        status.state.ended
        or status.folder.read_job()[0] != job
        or (state == "COMPLETED" and lagging)
    ):
        return status
    if state == "CANCELLED" or status.wanted.stop:
        cancelled = None if status.wanted.stop else f"Slurm job {job} was cancelled with scancel"
        return end_without_keeper(status, State.STOPPED, cancelled=cancelled)
    evidence = [f"Slurm says: {state}" if state else "Slurm no longer lists it"]
    if known := next((each for each in endings.ENDINGS if state in each.states), None):
        ended = State.LOST if known is endings.NODE_FAILURE else State.FAILED
        return end_without_keeper(status, ended, known.cause(job, *evidence))
    fix = (
        f"See {status.folder.keeper_log}. The nodes must see this folder and azsup. Then resume it"
    )
    cause = Cause("lost", f"Slurm job {job} ended without a word from its keeper", fix, evidence)
    return end_without_keeper(status, State.LOST, cause)
