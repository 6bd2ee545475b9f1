"""The keeper's loop: look at the folder and the processes, decide, act, write it down.

Each tick starts from the snapshot alone, so a new keeper goes on where a killed one left off.
"""

import os
import time
from dataclasses import replace

from azsup.hardware import processes
from azsup.keeper.context import Context
from azsup.keeper.diagnosis import causes
from azsup.keeper.diagnosis.postmortem import find_cause
from azsup.keeper.lifecycle import End, after_exit, allowed_retries, unclean_stop
from azsup.keeper.process import attempts, tree
from azsup.keeper.process.attempts import ShimRecord
from azsup.keeper.watch import Watch
from azsup.runs import in_force, locks
from azsup.runs.snapshot import Attempt, Cause, State
from azsup.runs.wanted import read_wanted, withdraw_settings
from azsup.runs.warnings import unsaved_text
from azsup.schedulers.base import Allocation, Interruption, Wait
from azsup.units import format_duration

_TICK_S, _BUSY_TICK_S, _QUEUED_TICK_S = 0.5, 0.05, 0.25
_GPU_RELEASE_PATIENCE_S = 30.0
_MOST_IDLE_REQUEUES = 3


class Keeper:
    def __init__(self, run: Context) -> None:
        self.run, self.watch = run, Watch(run)
        self.folder, self.snapshot, self.scheduler = run.folder, run.snapshot, run.scheduler
        snapshot = run.snapshot
        self.requeued = False
        self._rebooted = snapshot.boot != processes.boot_id()
        self._gpu_wait_from_s: float | None = None
        me = processes.look(os.getpid())
        snapshot.keeper = me.identity if me else None
        snapshot.host, snapshot.boot = os.uname().nodename, processes.boot_id()

    @property
    def done(self) -> bool:
        return self.snapshot.state.ended or self.requeued

    def begin(self) -> None:
        """Take over a run that was just created or resumed, or whose Slurm job starts again."""
        self._rebooted = False
        if self.snapshot.live_attempt:  # Its keeper went down with the node.
            self.run.abandon_attempt()
            cause = self.scheduler.lost_attempt()
            self.folder.journal("attempt_end", cause.message, cause=cause)
            self.snapshot.last_failure = cause
            if not self._may_restart:
                self._end(End(State.LOST, cause))
        self.snapshot.restart_at_s = None

    def recover(self) -> None:
        """Take over from a keeper that died."""
        snapshot, attempt = self.snapshot, self.snapshot.live_attempt
        if self._rebooted:  # Its monotonic readings mean nothing now.
            snapshot.rewind_clock()
        if attempt:
            goes_on = (
                locks.is_held(self.scheduler.attempt_lock)
                or attempts.read_record(self.folder, attempt).status is not None
                or bool(tree.members(attempt))
            )
        else:  # Nothing was running, so nothing is lost.
            waits = snapshot.state is State.QUEUED and not self._rebooted
            goes_on = waits or snapshot.state is State.PAUSED
        if goes_on:
            self.folder.journal("keeper", "the keeper had died; a new one has taken over")
        else:
            self.run.abandon_attempt()
            self._end(End(State.LOST, snapshot.cause or self._lost()))

    def _lost(self) -> Cause:
        how = "the machine restarted" if self._rebooted else "its processes were ended from outside"
        last = time.strftime("%F %T", time.localtime(self.snapshot.written))
        return causes.LOST.cause([f"last seen alive at {last}"], how)

    def tick(self) -> float:
        """Returns how long to wait before the next one."""
        self.run.wanted, wait_s = read_wanted(self.folder), _TICK_S
        if (attempt := self.snapshot.live_attempt) and (record := self.watch.step(attempt)):
            self._settle(attempt, record)
        if not self.snapshot.live_attempt and not self.done:
            wait_s = self._between_attempts()
        if not self.requeued:
            self.run.publisher.snapshot()
        attempt = self.snapshot.live_attempt
        return _BUSY_TICK_S if attempt and self.watch.is_changing(attempt) else wait_s

    def _between_attempts(self) -> float:
        run, snapshot = self.run, self.snapshot
        if run.stop_wanted:
            self._end(End(State.STOPPED))
        elif cause := run.timed_out():
            self._end(End(State.FAILED, cause))
        elif interruption := self.scheduler.interruption():
            self._yield_to(interruption)
        elif run.wanted.pause:
            self.scheduler.vacate()
            snapshot.clock.halt()
            snapshot.waiting_for = None
            run.set_state(State.PAUSED)
        elif snapshot.clock.read() < (snapshot.restart_at_s or 0) or self._gpu_is_held():
            snapshot.clock.start()
            run.set_state(State.STARTING)
        elif isinstance(answer := self.scheduler.admit(snapshot), Wait):
            snapshot.clock.halt()
            snapshot.waiting_for = answer.what
            run.set_state(State.QUEUED)
            return _QUEUED_TICK_S
        else:
            self._start(answer)
        return _TICK_S

    def _gpu_is_held(self) -> bool:
        last, now_s = self.snapshot.attempt, self.snapshot.clock.read()
        if last is None or not self.snapshot.restart_at_s or not self.run.monitor.holds_gpu(last):
            return False
        if self._gpu_wait_from_s is None:
            self._gpu_wait_from_s = now_s
            self.folder.journal("retry", "waiting for the last attempt's GPU memory to be freed")
        return now_s - self._gpu_wait_from_s < _GPU_RELEASE_PATIENCE_S

    def _start(self, allocation: Allocation) -> None:
        self.snapshot.clock.start()
        self.run.set_state(State.STARTING)
        self._gpu_wait_from_s = None
        self.snapshot.claims = allocation.claims
        self.watch.start(allocation)

    @property
    def _may_restart(self) -> bool:
        """Starting afresh could overwrite the command's files, so the user has to allow it."""
        return not self.run.status.starts_afresh or bool(self.run.spec.policy.retries)

    def _settle(self, attempt: Attempt, record: ShimRecord) -> None:
        run, snapshot = self.run, self.snapshot
        exited = None if self._rebooted else record.exited
        snapshot.clock.halt(exited)
        run.close_attempt(attempt, time.time() - (time.monotonic() - exited if exited else 0))
        if record.status is not None:
            snapshot.exit_code = record.status if record.status >= 0 else 128 - record.status
        cause = find_cause(self.folder, snapshot, attempt, record)
        reason = attempt.ending.reason if attempt.ending else "leftovers"
        # Slurm signals the trainer directly, so it may be gone before the keeper has heard.
        interruption = (
            self.scheduler.interruption() if reason in ("interrupted", "leftovers") else None
        )
        if interruption and reason == "leftovers" and not interruption.begun:
            interruption = None
        if attempt.progressed:
            snapshot.failures = 0

        failed = None if reason in ("stop", "release") or interruption else cause
        text = f"attempt {attempt.number} " + (f"failed: {failed.message}" if failed else "ended")
        facts = {"attempt": attempt.number, "exit_code": snapshot.exit_code, "cause": failed}
        self.folder.journal("attempt_end", text, **facts)
        if attempt.ending and failed is None and (doubt := unclean_stop(attempt.ending, cause)):
            snapshot.unsaved = doubt
            self.folder.journal("warning", unsaved_text(doubt))
        if interruption and not run.stop_wanted:
            self._yield_to(interruption)
        elif reason not in ("release", "interrupted") or (cause and cause.kind == "disk_full"):
            self._retry_or_end(cause, asked=reason in ("stop", "release"))

    def _retry_or_end(self, cause: Cause | None, asked: bool) -> None:
        snapshot = self.snapshot
        snapshot.failures += 1
        stopped = asked or (cause is not None and cause.retryable and self.run.stop_wanted)
        retries = allowed_retries(self.run.spec.policy.retries, self.run.status.can_resume)
        outcome = after_exit(cause, stopped, snapshot.failures, retries)
        if isinstance(outcome, End):
            self._end(outcome)
        elif self._rebooted:
            self._end(End(State.LOST, self._lost()))
        else:
            snapshot.last_failure = cause
            snapshot.restart_at_s = snapshot.clock.read() + outcome.delay_s
            delay = format_duration(outcome.delay_s)
            self.folder.journal("retry", f"retry {snapshot.failures} of {retries} in {delay}")
            if cause and causes.lowers_settings(cause.kind):
                self._lower_settings(cause)

    def _lower_settings(self, cause: Cause) -> None:
        status = self.run.status
        keys = [key for key in status.spec.lowerable if key not in status.pending_settings]
        halved = in_force.halve(self.snapshot, in_force.values_of(status.settings), keys)
        if halved.keys() & status.wanted.settings.keys():
            withdraw_settings(self.folder, halved)
        for key, value in halved.items():
            self.folder.journal("retry", f"{key}={value} from now on, since {cause.message}")

    def _yield_to(self, interruption: Interruption) -> None:
        snapshot, cause, last = self.snapshot, interruption.cause, self.snapshot.attempt
        if cause is None:
            snapshot.cancelled = interruption.message
            self.folder.journal("warning", interruption.message)
            self._end(End(State.STOPPED))
            return
        # A time limit too short to reach a checkpoint in would be requeued for ever.
        counts = (
            cause.kind == "timeout" and self.run.status.can_resume and not self.run.wanted.pause
        )
        snapshot.failures += bool(counts and last and not last.progressed)
        if not self._may_restart or snapshot.failures > _MOST_IDLE_REQUEUES:
            self._end(End(State.FAILED, cause))
            return
        snapshot.clock.halt()
        snapshot.keeper, snapshot.waiting_for = None, "Slurm to start it again"
        self.run.set_state(State.QUEUED, f"{interruption.message}; requeued")
        self.run.publisher.snapshot()  # First: a requeue ends this job.
        if refusal := self.scheduler.requeue():
            self._end(End(State.FAILED, replace(cause, evidence=[refusal])))
        else:
            self.requeued = True

    def _end(self, end: End) -> None:
        self.scheduler.vacate()
        self.run.end(end)
