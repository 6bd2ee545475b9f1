"""A keeper that is a Slurm job."""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from azsup.runs import files
from azsup.runs.snapshot import Cause
from azsup.schedulers.base import Interruption, Scheduler
from azsup.schedulers.slurm import commands as slurm
from azsup.schedulers.slurm import endings

_ASK_INTERVAL_S = 300.0
_RETRY_INTERVAL_S = 20.0
_MARGIN_S = 10.0
_ID_PATIENCE_S = 60.0


class SlurmScheduler(Scheduler):
    remote = True

    def enter(self, environment: Mapping[str, str]) -> bool:
        folder = self._folder = self.folder
        self._grace_s, self.signalled = self.spec.policy.grace_s, False
        self.job = os.environ["SLURM_JOB_ID"]
        # Locks may not work on the shared disk. The job ends with its keeper, so this one will do.
        self.attempt_lock = Path(tempfile.mkdtemp(prefix="azsup-"), "attempt.lock")
        # Ranks on other nodes cannot be frozen from here, and a frozen srun would be timed out.
        self.can_freeze = os.environ.get("SLURM_JOB_NUM_NODES", "1") == "1"
        self.warned = False  # SIGUSR1: for `--signal=B:USR1@...`, or a site's preemption notice.
        self._log_start = files.size(folder.keeper_log)
        self._ask_at = 0.0
        self._leave_at = float("inf")
        self._preempted = self._asked_why = False
        return self._is_the_runs_job()

    def _is_the_runs_job(self) -> bool:
        """False for the loser of two submissions that raced where locks do not work."""
        give_up_at = time.monotonic() + _ID_PATIENCE_S
        while self._folder.read_job()[0] != self.job:
            if time.monotonic() > give_up_at:
                return False
            time.sleep(0.2)
        return True

    def hear(self, number: int) -> None:
        self.warned |= number == signal.SIGUSR1
        self.signalled |= number != signal.SIGUSR1

    def lost_attempt(self) -> Cause:
        return endings.NODE_FAILURE.cause(self.job)

    def interruption(self) -> Interruption | None:
        if found := endings.ended_by_slurm(self._new_log(), self.job):
            return found
        now = time.monotonic()
        # Asked again when the time comes, since the limit may have been raised.
        if now >= self._ask_at or ((self.signalled or self.warned) and not self._asked_why):
            self._asked_why = self.signalled or self.warned
            self._ask(now)
        if self._preempted or self.warned or now >= self._leave_at:
            known = endings.PREEMPTED if self._preempted else endings.TIME_LIMIT
            cause = known.cause(self.job)
            return Interruption(cause.message, cause)
        return (
            Interruption(f"Slurm job {self.job} was sent SIGTERM", None) if self.signalled else None
        )

    def _new_log(self) -> str:
        if files.size(self._folder.keeper_log) <= self._log_start:
            return ""
        with self._folder.keeper_log.open("rb") as file:
            file.seek(max(self._log_start, files.size(self._folder.keeper_log) - 8192))
            return file.read().decode(errors="replace")

    def _ask(self, now: float) -> None:
        """The keeper times the limit itself: Slurm's warning signal may come a minute early."""
        self._ask_at = now + _RETRY_INTERVAL_S
        with contextlib.suppress(slurm.SlurmError):
            given = slurm.allocation(self.job)
            self._preempted, self._leave_at = given.preempted, float("inf")
            if given.limit_s is not None and given.left_s is not None:
                margin_s = min(self._grace_s + _MARGIN_S, given.limit_s / 2)
                self._leave_at = now + given.left_s - margin_s
            coming = self._leave_at > now
            self._ask_at = min(now + _ASK_INTERVAL_S, self._leave_at if coming else float("inf"))

    def requeue(self) -> str | None:
        found = endings.ended_by_slurm(self._new_log(), self.job)
        try:
            slurm.requeue(self.job)
        except slurm.SlurmError as error:
            # Slurm refuses for a job that it is requeueing itself. If not, readers will see.
            return None if found else str(error)
        return None

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.attempt_lock.unlink(missing_ok=True)
            self.attempt_lock.parent.rmdir()
