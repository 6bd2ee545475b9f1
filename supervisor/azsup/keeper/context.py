"""One run as its keeper holds it: the snapshot, and the parts that keep it up to date."""

from collections.abc import Mapping

from azsup.keeper.diagnosis import causes
from azsup.keeper.ingest.intake import Intake
from azsup.keeper.lifecycle import End
from azsup.keeper.notify import Notifier
from azsup.keeper.publishing import Publisher
from azsup.keeper.telemetry.monitor import Monitor
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Attempt, Cause, Snapshot, State
from azsup.runs.spec import Spec
from azsup.runs.status import RunStatus
from azsup.runs.wanted import Wanted
from azsup.schedulers.base import Scheduler
from azsup.units import format_duration


class Context:
    def __init__(
        self,
        folder: RunFolder,
        spec: Spec,
        snapshot: Snapshot,
        environment: Mapping[str, str],
        scheduler: Scheduler,
    ) -> None:
        self.folder, self.spec, self.snapshot = folder, spec, snapshot
        self.environment, self.scheduler = environment, scheduler
        self.wanted = Wanted()
        self.intake = Intake(folder, snapshot, scrape=spec.trainer is None)
        self.publisher = Publisher(folder, snapshot)
        self.monitor = Monitor(folder, spec, snapshot, environment)
        self.notifier = Notifier(folder, spec, environment)

    @property
    def status(self) -> RunStatus:
        return RunStatus(self.folder, self.spec, self.snapshot, self.wanted)

    @property
    def stop_wanted(self) -> bool:
        # Once its folder is deleted, nobody could stop the run later.
        return self.wanted.stop or self.scheduler.stop_wanted or not self.folder.spec_file.exists()

    def timed_out(self) -> Cause | None:
        limit_s = self.spec.policy.timeout_s
        if limit_s is None or self.snapshot.clock.read() < limit_s:
            return None
        return causes.TIMEOUT.cause([], format_duration(limit_s))

    def set_state(self, state: State, text: str = "") -> None:
        if self.snapshot.state is not state:
            self.snapshot.state = state
            self.folder.journal("state", text or state.value, state=state.value)

    def close_attempt(self, attempt: Attempt, at: float) -> None:
        self.intake.drain(attempt)
        self.intake.events.close_phases(attempt, at, self.snapshot.clock.read())
        attempt.over = True
        self.monitor.rest()
        if self.spec.fit_at_start and self.folder.spec_file.exists():
            self.spec = self.folder.read_spec()

    def abandon_attempt(self) -> None:
        """Its end went unseen, so the clock goes back to when it was last known alive."""
        snapshot = self.snapshot
        snapshot.rewind_clock()
        # Even with no attempt on record: its reports bring back a damaged snapshot's facts.
        self.close_attempt(snapshot.live_attempt or Attempt(0, "", 0.0, 0), snapshot.written)

    def end(self, end: End) -> None:
        snapshot = self.snapshot
        snapshot.clock.halt()
        snapshot.cause, snapshot.restart_at_s, snapshot.waiting_for = end.cause, None, None
        self.set_state(end.state, f"{end.state}: {end.cause.message}" if end.cause else "")
        self.monitor.rest()
        self.publisher.snapshot()
