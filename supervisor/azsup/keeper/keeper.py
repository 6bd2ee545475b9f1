"""The keeper's loop: look at the folder and the processes, decide, act, write it down.

Each tick starts from the snapshot alone, so a new keeper goes on where a killed one left off.
"""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping

from azsup.hardware import cgroups, processes
from azsup.hardware.processes import Process
from azsup.keeper import attempts, causes, stopping, tree
from azsup.keeper.attempts import ShimRecord
from azsup.keeper.deadlines import find_stall
from azsup.keeper.intake import Intake
from azsup.keeper.lifecycle import End, after_exit, allowed_retries
from azsup.keeper.monitor import Monitor
from azsup.keeper.notify import Notifier
from azsup.keeper.postmortem import find_cause
from azsup.keeper.publishing import Publisher
from azsup.keeper.stacks import save_stacks
from azsup.runs import locks
from azsup.runs.folder import RunFolder
from azsup.runs.output import output_end
from azsup.runs.snapshot import Attempt, Cause, Ending, State
from azsup.runs.wanted import Wanted, read_wanted
from azsup.units import format_duration

_SAFE_POINT_PATIENCE_S = 10.0
_GPU_RELEASE_PATIENCE_S = 30.0


class Keeper:
    def __init__(self, folder: RunFolder, environment: Mapping[str, str]) -> None:
        self.folder, self.environment = folder, environment
        self.spec, self.snapshot = folder.read_spec(), folder.read_snapshot()
        self.policy = self.spec.policy
        self.wanted = Wanted()
        self.signalled_to_stop = False
        self.intake = Intake(folder, self.snapshot, scrape=self.spec.trainer is None)
        self.publisher = Publisher(folder, self.snapshot)
        self.monitor = Monitor(folder, self.spec, self.snapshot, environment)
        self.notifier = Notifier(folder, self.spec, environment)
        self._shim: subprocess.Popen[bytes] | None = None
        self._rebooted = self.snapshot.boot != processes.boot_id()
        self._gpu_wait_from_s: float | None = None

    def begin(self) -> None:
        """Take over a run that was just created or resumed."""
        self._sign()
        self._rebooted = False
        self.snapshot.restart_at_s = 0.0
        self.snapshot.clock.start()

    def recover(self) -> None:
        """Take over from a keeper that died."""
        snapshot, attempt = self.snapshot, self.snapshot.live_attempt
        self._sign()
        if self._rebooted:  # Its monotonic readings mean nothing now.
            snapshot.clock.base_s, snapshot.clock.since = snapshot.written_s, None
        if attempt and (
            locks.is_held(self.folder.attempt_lock)
            or attempts.read_record(self.folder, attempt).status is not None
            or tree.members(attempt)
        ):
            self.folder.journal("keeper", "the keeper had died; a new one has taken over")
            return
        snapshot.clock.base_s, snapshot.clock.since = snapshot.written_s, None
        if attempt:
            self._close(attempt, snapshot.written)
        else:
            self.intake.drain(Attempt(0, "", 0.0, 0))  # Brings back a damaged snapshot's facts.
        self._end(End(State.LOST, snapshot.cause or self._lost()))

    def _sign(self) -> None:
        snapshot, me = self.snapshot, processes.look(os.getpid())
        snapshot.keeper = me.identity if me else None
        snapshot.host, snapshot.boot = os.uname().nodename, processes.boot_id()

    def _lost(self) -> Cause:
        how = (
            "the machine restarted"
            if self._rebooted
            else "all its processes were ended from outside"
        )
        last = time.strftime("%F %T", time.localtime(self.snapshot.written))
        return causes.LOST.cause([f"last seen alive at {last}"], how)

    def tick(self) -> None:
        self.wanted = read_wanted(self.folder)
        if attempt := self.snapshot.live_attempt:
            self._watch(attempt)
        if not self.snapshot.live_attempt and not self.snapshot.state.ended:
            self._between_attempts()
        self.publisher.snapshot()

    @property
    def busy(self) -> bool:
        """Whether something is about to change, so that the next tick should come soon."""
        attempt = self.snapshot.live_attempt
        if attempt is None:
            return False
        pausing = self.wanted.pause and not attempt.frozen
        return pausing or attempt.ending is not None or attempt.trainer is None

    @property
    def _stop_wanted(self) -> bool:
        # Once its folder is deleted, nobody could stop the run later.
        return self.wanted.stop or self.signalled_to_stop or not self.folder.spec_file.exists()

    def _timed_out(self) -> Cause | None:
        limit_s = self.policy.timeout_s
        if limit_s is None or self.snapshot.clock.read() < limit_s:
            return None
        return causes.TIMEOUT.cause([], format_duration(limit_s))

    def _set_state(self, state: State, text: str = "") -> None:
        if self.snapshot.state is not state:
            self.snapshot.state = state
            self.folder.journal("state", text or state.value, state=state.value)

    def _between_attempts(self) -> None:
        snapshot = self.snapshot
        if self._stop_wanted:
            self._end(End(State.STOPPED))
        elif cause := self._timed_out():
            self._end(End(State.FAILED, cause))
        elif self.wanted.pause:
            snapshot.clock.halt()
            self._set_state(State.PAUSED)
        else:
            snapshot.clock.start()
            self._set_state(State.STARTING)
            if snapshot.clock.read() >= (snapshot.restart_at_s or 0) and self._gpu_is_released():
                self._start()

    def _gpu_is_released(self) -> bool:
        last, now_s = self.snapshot.attempt, self.snapshot.clock.read()
        if last is None or not self.snapshot.restart_at_s or not self.monitor.holds_gpu(last):
            return True
        if self._gpu_wait_from_s is None:
            self._gpu_wait_from_s = now_s
            self.folder.journal("retry", "waiting for the last attempt's GPU memory to be freed")
        return now_s - self._gpu_wait_from_s > _GPU_RELEASE_PATIENCE_S

    def _start(self) -> None:
        snapshot, folder = self.snapshot, self.folder
        lock = locks.acquire(folder.attempt_lock)
        if lock is None:
            return  # An earlier shim has not quite gone.
        number = len(list(folder.output_dir.glob("attempt-*"))) + 1
        token, now_s = f"{number}-{os.urandom(8).hex()}", snapshot.clock.read()
        attempt = snapshot.attempt = Attempt(
            number, token, now_s, output_end(folder), cgroups.oom_kills(), active_s=now_s
        )
        snapshot.restart_at_s = snapshot.exit_code = self._gpu_wait_from_s = None
        snapshot.warnings.clear()
        snapshot.adjusted.clear()
        if snapshot.progress:
            snapshot.progress.first_done = None
        # Written first: a keeper that follows must know of every attempt that may exist.
        self.publisher.orders(self.wanted)
        self.publisher.snapshot()
        folder.journal("attempt", f"attempt {number} started", attempt=number)
        try:
            self._shim = attempts.start_shim(folder, self.spec, attempt, self.environment, lock)
        except OSError as error:
            known = causes.DISK_FULL if causes.DISK_FULL.matches(str(error)) else causes.NOT_STARTED
            attempt.ending = Ending("leftovers", now_s, known.cause([], str(error)))
        finally:
            os.close(lock)

    def _watch(self, attempt: Attempt) -> None:
        # In this order, so that the record of a shim found dead is complete.
        shim_alive = locks.is_held(self.folder.attempt_lock)
        record = attempts.read_record(self.folder, attempt)
        if shim_alive:
            attempts.identify(attempt, record)
        elif record.complete or not self._members(attempt):
            self._settle(attempt, record)
            return
        if self.intake.read(attempt):
            self._note_life(attempt)
        trainer_gone = record.status is not None or not shim_alive
        self._consider_ending(attempt, trainer_gone)
        if attempt.ending:
            self._press(attempt, attempt.ending, trainer_gone)
        elif record.trainer or attempt.trainer:
            self._pause_or_run(attempt)
        if self.monitor.due():
            members = self._members(attempt)
            self.monitor.sample(attempt, members)
            self.intake.find_event_files(members)

    def _members(self, attempt: Attempt) -> list[Process]:
        if processes.find(attempt.shim):
            return tree.members(attempt)
        # The orphans of a killed shim come to the keeper, which is a subreaper too.
        children = filter(None, map(processes.look, processes.children(os.getpid())))
        return tree.members(
            attempt, [c for c in children if c.session not in self.notifier.sessions]
        )

    def _note_life(self, attempt: Attempt) -> None:
        snapshot, now_s = self.snapshot, self.snapshot.clock.read()
        if attempt.signs_of_life:  # The wait for the first one is start-up, not rhythm.
            snapshot.longest_quiet_s = max(snapshot.longest_quiet_s, now_s - attempt.active_s)
        attempt.active_s = now_s
        attempt.signs_of_life += 1
        if attempt.stall_warned:
            attempt.stall_warned = False
            snapshot.warnings.pop("stall", None)
            self.folder.journal("warning", "it is active again")

    def _consider_ending(self, attempt: Attempt, trainer_gone: bool) -> None:
        if attempt.ending:
            return
        if trainer_gone:
            # A moment for helpers that are already on their way out.
            attempt.ending = Ending("leftovers", self.snapshot.clock.read() + 0.5)
        elif self._stop_wanted:
            self._begin_ending(attempt, "stop", None)
        elif cause := self._timed_out():
            self._begin_ending(attempt, "timeout", cause)
        elif self.snapshot.state is not State.PAUSED and not attempt.at_safe_point:
            self._check_stall(attempt)

    def _check_stall(self, attempt: Attempt) -> None:
        snapshot, registered = self.snapshot, self.spec.trainer is not None
        limits = (self.policy, snapshot.longest_quiet_s, snapshot.clock.read())
        stall = find_stall(attempt, *limits, registered=registered)
        if stall is None or (attempt.stall_warned and not stall.fatal):
            return
        members = self._members(attempt)
        # A worker that died inside a phase left it open.
        alive = {process.pid for process in members}
        attempt.phases = [phase for phase in attempt.phases if phase.pid in alive]
        if find_stall(attempt, *limits, registered=registered) != stall:
            return
        stacks = save_stacks(members, self.folder.stacks_file(attempt.number))
        self.notifier.send("stalled", snapshot, "stall", stall.message)
        if stall.fatal:
            self._begin_ending(attempt, "stall", causes.STALL.cause(stacks, stall.message))
        else:
            attempt.stall_warned = True
            text = f"it may have hung: {stall.message}. --stall-timeout would end it"
            snapshot.warnings["stall"] = text
            self.folder.journal("warning", text, evidence=stacks)

    def _begin_ending(self, attempt: Attempt, reason: str, cause: Cause | None) -> None:
        grace_s = self.policy.grace_s
        attempt.ending = Ending(reason, self.snapshot.clock.read() + grace_s, cause)
        how = "asked it to save" if attempt.checks_in else f"sent SIG{self.policy.stop_signal}"
        why = f"{cause.message}; " if cause else ""
        self._set_state(
            State.STOPPING, f"stopping: {why}{how}, waiting up to {format_duration(grace_s)}"
        )

    def _press(self, attempt: Attempt, ending: Ending, trainer_gone: bool) -> None:
        clock = self.snapshot.clock
        clock.start()
        now_s = clock.read()
        if self.wanted.hurry:
            ending.terminate_at_s = min(ending.terminate_at_s, now_s)
        if now_s >= ending.terminate_at_s:
            self._set_state(State.STOPPING)
        ordered = self.publisher.orders(self.wanted)
        by_orders = ordered and attempt.checks_in and ending.reason != "stall" and not trainer_gone
        silent = by_orders or ending.reason == "leftovers"
        ask_with = None if silent else signal.Signals[f"SIG{self.policy.stop_signal}"]
        attempt.frozen = False
        stopping.press(self.folder, ending, self._members(attempt), now_s, ask_with)

    def _pause_or_run(self, attempt: Attempt) -> None:
        snapshot, wanted = self.snapshot, self.wanted
        saving = attempt.can_save and wanted.save not in (None, snapshot.save_answered)
        if not wanted.pause:
            snapshot.clock.start()
            attempt.pause_asked_s, attempt.at_safe_point = None, False
        elif attempt.pause_asked_s is None:
            attempt.pause_asked_s = snapshot.clock.read()
        self.publisher.orders(wanted)  # Before a thaw, so that the trainer wakes to the new clock.

        if attempt.frozen and (saving or not wanted.pause):
            tree.thaw(attempt)
            attempt.frozen = False
        if not wanted.pause:
            started = attempt.under_way or self.spec.trainer is None
            self._set_state(State.RUNNING if started else State.STARTING)
        elif not saving and self._may_freeze(attempt):
            snapshot.clock.halt()
            if not attempt.frozen:
                attempt.frozen = True
                self.publisher.snapshot()  # First, or a keeper killed here would never thaw it.
            if (
                snapshot.state is not State.PAUSED
                or self.monitor.due()
                or self._just_saved(attempt)
            ):
                tree.freeze(attempt)
            self._set_state(State.PAUSED)

    def _just_saved(self, attempt: Attempt) -> bool:
        trainer = processes.find(attempt.trainer)
        return trainer is not None and not trainer.frozen

    def _may_freeze(self, attempt: Attempt) -> bool:
        waited_s = self.snapshot.clock.read() - (attempt.pause_asked_s or 0)
        return not attempt.checks_in or attempt.at_safe_point or waited_s > _SAFE_POINT_PATIENCE_S

    def _close(self, attempt: Attempt, at: float) -> None:
        self.intake.drain(attempt)
        self.intake.events.close_phases(attempt, at, self.snapshot.clock.read())
        attempt.over = True
        self.monitor.rest()

    def _settle(self, attempt: Attempt, record: ShimRecord) -> None:
        snapshot = self.snapshot
        self._reap()
        exited = None if self._rebooted else record.exited
        snapshot.clock.halt(exited)
        self._close(attempt, time.time() - (time.monotonic() - exited if exited else 0))
        if record.status is not None:
            snapshot.exit_code = record.status if record.status >= 0 else 128 - record.status
        cause = find_cause(self.folder, snapshot, attempt, record)
        asked = attempt.ending is not None and attempt.ending.reason == "stop"
        stopped = asked or (cause is not None and cause.retryable and self._stop_wanted)
        snapshot.failures = 1 if attempt.progressed else snapshot.failures + 1
        can_resume = self.spec.trainer is not None or bool(snapshot.checkpoints)
        retries = allowed_retries(self.policy.retries, can_resume)
        outcome = after_exit(cause, stopped, snapshot.failures, retries)

        failed = cause if not asked else None
        text = f"attempt {attempt.number} " + (f"failed: {failed.message}" if failed else "ended")
        facts = {"attempt": attempt.number, "exit_code": snapshot.exit_code, "cause": failed}
        self.folder.journal("attempt_end", text, **facts)
        if isinstance(outcome, End):
            self._end(outcome)
        elif self._rebooted:
            self._end(End(State.LOST, self._lost()))
        else:
            snapshot.last_failure = cause
            snapshot.restart_at_s = snapshot.clock.read() + outcome.delay_s
            delay = format_duration(outcome.delay_s)
            self.folder.journal("retry", f"retry {snapshot.failures} of {retries} in {delay}")

    def _reap(self) -> None:
        if self._shim:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._shim.wait(1)
        for pid in set(processes.children(os.getpid())) - self.notifier.sessions:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)

    def _end(self, end: End) -> None:
        snapshot = self.snapshot
        snapshot.clock.halt()
        snapshot.cause, snapshot.restart_at_s = end.cause, None
        snapshot.warnings.pop("stall", None)
        self._set_state(end.state, f"{end.state}: {end.cause.message}" if end.cause else "")
        self.monitor.rest()
        self.publisher.snapshot()
