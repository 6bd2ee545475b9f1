"""What the journal can tell of a run whose `state.json` is damaged."""

from pathlib import Path

from azsup.runs.journal import all_entries
from azsup.runs.snapshot import Attempt, Cause, Clock, Snapshot, State


def ended_snapshot(journal: Path) -> Snapshot | None:
    """None unless the journal shows that the run has ended."""
    snapshot, ran_s, since = Snapshot(), 0.0, None
    for entry in all_entries(journal):
        if entry.time is not None and entry.event in ("attempt", "attempt_end", "state"):
            ran_s += 0.0 if since is None else max(0.0, entry.time - since)
            working = entry.state in (State.RUNNING, State.STOPPING) or entry.event == "attempt"
            snapshot.written, since = entry.time, entry.time if working else None
        if entry.event == "attempt" and entry.attempt:
            snapshot.attempt = Attempt(entry.attempt, "", 0.0, 0, over=True)
            snapshot.state, snapshot.cause = State.STARTING, None
        elif entry.event == "attempt_end":
            snapshot.exit_code, snapshot.cause = entry.exit_code, entry.cause
        elif entry.event == "state" and entry.state:
            snapshot.state = entry.state
            if entry.state not in (State.FAILED, State.LOST):
                snapshot.cause = None
            elif snapshot.cause is None:
                snapshot.cause = Cause("lost", entry.text.removeprefix(f"{entry.state}: "))
    snapshot.clock, snapshot.written_s = Clock(ran_s), ran_s
    return snapshot if snapshot.state.ended else None
