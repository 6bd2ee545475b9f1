"""One attempt, from its start until the last of its processes is gone."""

import contextlib
import os
import signal
import subprocess

from azsup.hardware import cgroups, processes
from azsup.hardware.processes import Process
from azsup.keeper.context import Context
from azsup.keeper.deadlines import find_stall
from azsup.keeper.diagnosis import causes
from azsup.keeper.process import attempts, pausing, stopping, tree
from azsup.keeper.process.attempts import ShimRecord
from azsup.keeper.process.stacks import save_stacks
from azsup.runs import locks
from azsup.runs.output import output_end
from azsup.runs.snapshot import Attempt, Cause, Ending, Reason, State
from azsup.runs.warnings import stall_text
from azsup.schedulers.base import Allocation
from azsup.units import format_duration

_LEFTOVER_PATIENCE_S = 0.5  # For helpers that are already on their way out.


class Watch:
    def __init__(self, run: Context) -> None:
        self.run, self.folder, self.snapshot = run, run.folder, run.snapshot
        self.policy = run.spec.policy
        self._shim: subprocess.Popen[bytes] | None = None

    def start(self, allocation: Allocation) -> None:
        run, snapshot, folder = self.run, self.snapshot, self.folder
        lock = locks.acquire(run.scheduler.attempt_lock)
        if lock is None:
            return  # An earlier shim has not quite gone.
        recorded = len(list(folder.output_dir.glob("attempt-*")))
        number = max(recorded, snapshot.attempt.number if snapshot.attempt else 0) + 1
        token, now_s = f"{number}-{os.urandom(8).hex()}", snapshot.clock.read()
        attempt = Attempt(
            number, token, now_s, output_end(folder), cgroups.oom_kills(), active_s=now_s
        )
        snapshot.restart_at_s = snapshot.exit_code = snapshot.waiting_for = None
        snapshot.unsaved = None
        snapshot.begin_attempt(attempt)
        run.monitor.pin({**run.environment, **allocation.variables})
        # Written first: a keeper that follows must know of every attempt that may exist.
        run.publisher.orders(run.wanted)
        run.publisher.snapshot()
        where = f" on {snapshot.host}" if run.scheduler.remote else ""
        folder.journal("attempt", f"attempt {number} started{where}", attempt=number)
        try:
            self._shim = attempts.start_shim(
                folder, run.spec, attempt, run.environment, allocation, lock
            )
        except OSError as error:
            known = causes.DISK_FULL if causes.DISK_FULL.matches(str(error)) else causes.NOT_STARTED
            attempt.ending = Ending("leftovers", now_s, known.cause([], str(error)))
        finally:
            os.close(lock)

    def step(self, attempt: Attempt) -> ShimRecord | None:
        """Returns the shim's record once the attempt is over."""
        run = self.run
        # In this order, so that the record of a shim found dead is complete.
        shim_alive = locks.is_held(run.scheduler.attempt_lock)
        record = attempts.read_record(self.folder, attempt)
        if shim_alive:
            attempts.identify(attempt, record)
        elif record.complete or not self._members(attempt):
            self._reap()
            return record
        if run.intake.read(attempt):
            self._note_life(attempt)
        trainer_gone = record.status is not None or not shim_alive
        if not attempt.ending:
            self._consider_ending(attempt, trainer_gone)
        if attempt.ending:
            self._press(attempt, attempt.ending, trainer_gone)
        elif record.trainer or attempt.trainer:
            can_freeze = run.scheduler.can_freeze
            paused = pausing.follow_wanted(
                self.snapshot, attempt, run.wanted, run.publisher, can_freeze
            )
            started = attempt.under_way or run.spec.trainer is None
            run.set_state(State.PAUSED if paused else State.RUNNING if started else State.STARTING)
        if run.monitor.due():
            members = self._members(attempt)
            run.monitor.sample(attempt, members)
            run.intake.find_event_files(members)
        return None

    def is_changing(self, attempt: Attempt) -> bool:
        wanted, snapshot = self.run.wanted, self.snapshot
        return (
            self.run.intake.behind
            or (wanted.pause and snapshot.state is not State.PAUSED)
            or pausing.is_saving(snapshot, attempt, wanted)
            or attempt.ending is not None
            or attempt.trainer is None
        )

    def _members(self, attempt: Attempt) -> list[Process]:
        if processes.find(attempt.shim):
            return tree.members(attempt)
        # The orphans of a killed shim come to the keeper, which is a subreaper too.
        children = filter(None, map(processes.look, processes.children(os.getpid())))
        adopted = [each for each in children if each.session not in self.run.notifier.sessions]
        return tree.members(attempt, adopted)

    def _note_life(self, attempt: Attempt) -> None:
        snapshot, now_s = self.snapshot, self.snapshot.clock.read()
        if attempt.signs_of_life:  # The wait for the first one is start-up, not rhythm.
            snapshot.longest_quiet_s = max(snapshot.longest_quiet_s, now_s - attempt.active_s)
        attempt.active_s = now_s
        attempt.signs_of_life += 1
        if attempt.stall:
            attempt.stall = None
            self.folder.journal("warning", "it is active again")

    def _consider_ending(self, attempt: Attempt, trainer_gone: bool) -> None:
        run = self.run
        interruption = run.scheduler.interruption()
        if trainer_gone and not (interruption and interruption.begun):
            attempt.ending = Ending("leftovers", self.snapshot.clock.read() + _LEFTOVER_PATIENCE_S)
        elif run.stop_wanted:
            self._begin_ending(attempt, "stop")
        elif cause := run.timed_out():
            self._begin_ending(attempt, "timeout", cause.message, cause)
        elif interruption:
            ending = self._begin_ending(attempt, "interrupted", interruption.message)
            if interruption.signalled:  # A second signal could cut a save short.
                ending.signalled = [process.identity for process in self._members(attempt)]
        elif run.wanted.release:
            self._begin_ending(attempt, "release", "to free its memory")
        elif self.snapshot.state is not State.PAUSED and not attempt.at_safe_point:
            self._check_stall(attempt)

    def _check_stall(self, attempt: Attempt) -> None:
        run, snapshot = self.run, self.snapshot
        registered = run.spec.trainer is not None
        limits = (self.policy, snapshot.longest_quiet_s, snapshot.clock.read())
        stall = find_stall(attempt, *limits, registered=registered)
        if stall is None or run.intake.behind or (attempt.stall and not stall.fatal):
            return
        members = self._members(attempt)
        # A worker that died inside a phase left it open.
        alive = {attempt.lead_pid, *(process.pid for process in members)}
        attempt.phases = [phase for phase in attempt.phases if phase.pid in alive]
        if find_stall(attempt, *limits, registered=registered) != stall:
            return
        stacks = save_stacks(members, self.folder.stacks_file(attempt.number))
        run.notifier.send("stalled", snapshot, "stall", stall.message)
        if stall.fatal:
            cause = causes.STALL.cause(stacks, stall.message)
            self._begin_ending(attempt, "stall", cause.message, cause)
        else:
            attempt.stall = stall.message
            self.folder.journal("warning", stall_text(stall.message), evidence=stacks)

    def _begin_ending(
        self, attempt: Attempt, reason: Reason, why: str = "", cause: Cause | None = None
    ) -> Ending:
        grace_s = self.policy.grace_s
        attempt.ending = Ending(reason, self.snapshot.clock.read() + grace_s, cause)
        how = "asked it to save" if attempt.checks_in else f"sent SIG{self.policy.stop_signal}"
        text = f"{why}{'; ' * bool(why)}{how}, waiting up to {format_duration(grace_s)}"
        self.run.set_state(State.STOPPING, f"stopping: {text}")
        # Before any signal, or a keeper killed here would take the exit for the trainer's own.
        self.run.publisher.snapshot()
        return attempt.ending

    def _press(self, attempt: Attempt, ending: Ending, trainer_gone: bool) -> None:
        run, clock = self.run, self.snapshot.clock
        clock.start()
        now_s = clock.read()
        if run.wanted.hurry:
            ending.terminate_at_s = min(ending.terminate_at_s, now_s)
        if now_s >= ending.terminate_at_s or self.snapshot.state is State.PAUSED:
            run.set_state(State.STOPPING)
        members = self._members(attempt)
        asking = now_s < ending.terminate_at_s and ending.reason != "leftovers"
        # Held before the orders go out, since from then on the script may exit.
        layout = stopping.hold_shells(ending, members) if asking else None
        ordered = run.publisher.orders(run.wanted)
        attempt.frozen = False
        if layout is None:
            stopping.escalate(self.folder, ending, members, now_s)
            return
        # A plain command may have gone on to a script that does not check in.
        here = run.spec.trainer is None and not run.scheduler.remote
        listens = any(p.pid in attempt.checked_in for p in members) if here else attempt.checks_in
        by_orders = ordered and listens and ending.reason != "stall" and not trainer_gone
        ask_with = None if by_orders else signal.Signals[f"SIG{self.policy.stop_signal}"]
        stopping.ask(ending, members, layout, ask_with)

    def _reap(self) -> None:
        if self._shim:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._shim.wait(1)
        for pid in set(processes.children(os.getpid())) - self.run.notifier.sessions:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
