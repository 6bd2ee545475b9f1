"""From inside a job: noticing that Slurm is about to end it, and why."""

import contextlib
import math
import os
import signal
import threading
import time
from pathlib import Path

from azsup.runs import files
from azsup.schedulers.base import Interruption
from azsup.schedulers.slurm import commands, endings

_ASK_INTERVAL_S = 300.0
_RETRY_INTERVAL_S = 20.0
_ANSWER_PATIENCE_S = 1.0
_MARGIN_S = 10.0
_LOG_TAIL_BYTES = 1 << 16


class JobWatch:
    def __init__(self, job: str, grace_s: float, log: Path | None) -> None:
        """`log` is the job's output file. If it is not known, Slurm is asked for it."""
        self._job, self._grace_s = job, grace_s
        self._log, self._log_read = log, files.size(log) if log else 0
        self._restarts = int(os.environ.get("SLURM_RESTART_COUNT") or 0)
        self._facts = commands.JobFacts()
        self._logged: Interruption | None = None
        self._terminated = self._warned = False
        self._asking: threading.Thread | None = None
        self._ask_at, self._leave_at = 0.0, math.inf

    def hear(self, number: int) -> None:
        """SIGUSR1 is from `--signal=B:USR1@...`, or a cluster's notice of preemption."""
        if not (self._warned if number == signal.SIGUSR1 else self._terminated):
            self._ask_at = 0.0
        self._warned |= number == signal.SIGUSR1
        self._terminated |= number != signal.SIGUSR1

    def interruption(self) -> Interruption | None:
        if self._logged or self._read_log():
            return self._logged
        now = time.monotonic()
        if now >= self._ask_at:
            self._ask(now)
        facts = self._facts
        begun = self._terminated and not facts.running
        if facts.preempted:
            ending = endings.PREEMPTED
        elif facts.restarts > self._restarts:
            ending = endings.REQUEUED
        elif self._warned or now >= self._leave_at:
            ending = endings.TIME_LIMIT
        elif begun:
            return Interruption(endings.cancelled(self._job), None, signalled=True)
        elif self._terminated:
            return Interruption(f"Slurm job {self._job} was sent SIGTERM", None)
        else:
            return None
        cause = ending.cause(self._job)
        return Interruption(cause.message, cause, signalled=begun)

    def _read_log(self) -> Interruption | None:
        size = files.size(self._log) if self._log else 0
        if self._log and size != self._log_read:
            with contextlib.suppress(OSError), self._log.open("rb") as file:
                file.seek(max(self._log_read, size - _LOG_TAIL_BYTES))
                text = file.read()
                self._log_read = file.tell() - len(text.rpartition(b"\n")[2])
                self._logged = endings.ended_by_slurm(text.decode(errors="replace"), self._job)
        return self._logged

    def _ask(self, now: float) -> None:
        """In a thread, since a busy controller must not use up the time to save in."""
        if self._asking is None or not self._asking.is_alive():
            self._ask_at = now + _RETRY_INTERVAL_S
            self._asking = threading.Thread(target=self._learn, args=(now,), daemon=True)
            self._asking.start()
            self._asking.join(_ANSWER_PATIENCE_S)

    def _learn(self, now: float) -> None:
        """The keeper times the limit itself: Slurm's warning signal may come a minute early."""
        with contextlib.suppress(commands.SlurmError):
            facts = commands.show_job(self._job)
            leave_at = math.inf
            if facts.limit_s is not None and facts.left_s is not None:
                leave_at = now + facts.left_s - min(self._grace_s + _MARGIN_S, facts.limit_s / 2)
            if self._log is None and facts.log:
                self._log_read, self._log = files.size(facts.log), Path(facts.log)
            self._facts, self._leave_at = facts, leave_at
            if self._ask_at:  # Unless a signal has come meanwhile.
                # Asked again when the time comes, since the limit may have been raised.
                self._ask_at = min(now + _ASK_INTERVAL_S, leave_at if leave_at > now else math.inf)
