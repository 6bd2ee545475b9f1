"""What each event that a trainer reports does to the snapshot."""

import contextlib
import math
from dataclasses import replace
from typing import Any

from azsup.errors import UserError
from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.records import decode
from azsup.runs.snapshot import Attempt, Cause, Checkpoint, OpenPhase, Progress, Snapshot
from azsup.runs.spec import Setting

Event = dict[str, Any]
_CHECKPOINTS_KEPT = 8
_MOST_PHASE_NAMES = 100
_SURELY_PROGRESS_S = 60.0  # For a save with no step, over the file of the save before.


def set_progress(snapshot: Snapshot, done: float, total: float, unit: str, at_s: float) -> None:
    before = snapshot.progress
    if not math.isfinite(done + total) or (before and (before.done, before.total) == (done, total)):
        return
    progress = snapshot.progress = Progress(done, total, unit, at_s, None, done, at_s)
    # Measured from the first advance if it can be: what came before that is warm-up.
    if before and before.first_done is not None and done > before.done and before.unit == unit:
        progress.eta_s = (at_s - before.first_s) / (done - before.first_done) * (total - done)
        if before.eta_s is not None:
            progress.first_done, progress.first_s = before.first_done, before.first_s


class EventLog:
    """Applies events, a method for each kind."""

    def __init__(self, folder: RunFolder, snapshot: Snapshot) -> None:
        self._folder, self._snapshot = folder, snapshot
        self._spans: list[dict[str, Any]] = []

    def apply(self, attempt: Attempt, events: list[Event]) -> None:
        for event in events:
            if handler := getattr(self, f"_on_{event.get('kind')}", None):
                # A script's bad value, a full disk or a deleted folder must not end the keeper.
                with contextlib.suppress(KeyError, TypeError, ValueError, OSError, UserError):
                    handler(attempt, event)
        self._write_spans()

    def close_phases(self, attempt: Attempt, at: float, at_s: float) -> None:
        for phase in reversed(list(attempt.phases)):
            self._close(attempt, phase, at, at_s)
        self._write_spans()

    def _write_spans(self) -> None:
        if self._spans:
            with contextlib.suppress(OSError):
                files.append(self._folder.phases_file, *self._spans)
            self._spans.clear()

    def _on_phase_start(self, attempt: Attempt, event: Event) -> None:
        if attempt.lead_pid is None and event["rank"] == 0:
            attempt.lead_pid = event["pid"]
        attempt.under_way |= event["name"] != "start"
        phase = OpenPhase(
            pid=event["pid"],
            id=event["id"],
            name=str(event["name"])[:80],
            started=event["time"],
            started_s=event["clock_s"],
            advanced_s=event["clock_s"],
            total=None if event["total"] is None else float(event["total"]),
            unit=str(event["unit"])[:40],
            deadline_s=None if event["deadline_s"] is None else float(event["deadline_s"]),
        )
        attempt.phases.append(phase)
        self._renew_deadlines(attempt, event)

    def _on_phase_advance(self, attempt: Attempt, event: Event) -> None:
        self._renew_deadlines(attempt, event)
        if phase := _phase_of(attempt, event):
            phase.done = float(event["done"])

    def _on_phase_end(self, attempt: Attempt, event: Event) -> None:
        self._renew_deadlines(attempt, event)
        if phase := _phase_of(attempt, event):
            self._close(attempt, phase, event["time"], event["clock_s"])

    def _renew_deadlines(self, attempt: Attempt, event: Event) -> None:
        for phase in attempt.phases:
            if phase.pid == event["pid"]:
                phase.advanced_s = event["clock_s"]

    def _close(self, attempt: Attempt, phase: OpenPhase, at: float, at_s: float) -> None:
        attempt.phases.remove(phase)
        if phase.pid != attempt.lead_pid:
            return
        seconds = max(0.0, at_s - phase.started_s)
        outer = [each for each in attempt.phases if each.pid == phase.pid]
        if outer:
            outer[-1].inner_s += seconds
        totals = self._snapshot.phase_seconds
        name = phase.name if phase.name in totals or len(totals) < _MOST_PHASE_NAMES else "other"
        totals[name] = totals.get(name, 0.0) + max(0.0, seconds - phase.inner_s)
        span = {"name": phase.name, "start": phase.started, "end": at, "seconds": round(seconds, 4)}
        self._spans.append(span | {"depth": len(outer), "attempt": attempt.number})

    def _on_progress(self, attempt: Attempt, event: Event) -> None:
        if event["rank"] == 0:
            attempt.reports_progress = True
            done, total = float(event["done"]), float(event["total"])
            set_progress(self._snapshot, done, total, str(event["unit"])[:40], event["clock_s"])

    def _on_check_in(self, attempt: Attempt, event: Event) -> None:
        attempt.checks_in = attempt.under_way = True
        if event["pid"] not in attempt.checked_in:
            attempt.checked_in = [*attempt.checked_in[-63:], event["pid"]]
        attempt.can_save |= bool(event["can_save"])

    def _on_paused(self, attempt: Attempt, event: Event) -> None:
        attempt.at_safe_point = True

    def _on_save_done(self, attempt: Attempt, event: Event) -> None:
        self._snapshot.save_answered = event["request"] or self._snapshot.save_answered

    def _on_checkpoint(self, attempt: Attempt, event: Event) -> None:
        snapshot = self._snapshot
        step = None if event["step"] is None else int(event["step"])
        new = Checkpoint(str(event["path"]), step, event["time"])
        # A script that starts afresh and dies at the same place saves, but gets no further.
        reached = event.get("logged_step") if step is None else step
        furthest = snapshot.furthest_step
        if reached is None:
            is_new = all(each.path != new.path for each in snapshot.checkpoints)
            further = is_new or event["clock_s"] - attempt.started_s > _SURELY_PROGRESS_S
        elif further := furthest is None or reached > furthest:
            snapshot.furthest_step = reached
        # A save on the way out of a hang is no progress, or the hang would be retried for ever.
        if not (attempt.ending and attempt.ending.reason == "stall"):
            attempt.progressed |= further
        others = [each for each in snapshot.checkpoints if each.path != new.path]
        snapshot.checkpoints = [*others, new][-_CHECKPOINTS_KEPT:]
        if event["best"]:
            snapshot.best = new

    def _on_checkpoint_bad(self, attempt: Attempt, event: Event) -> None:
        snapshot = self._snapshot
        snapshot.checkpoints = [each for each in snapshot.checkpoints if each.path != event["path"]]
        if snapshot.best and snapshot.best.path == event["path"]:
            snapshot.best = None

    def _on_settings(self, attempt: Attempt, event: Event) -> None:
        snapshot = self._snapshot
        for key, value in event["values"].items():
            if key not in snapshot.applied or snapshot.applied[key] != value:
                snapshot.applied[key] = value
                snapshot.adjusted.pop(key, None)
                self._folder.journal(
                    "setting", f"{key}={value} is now in force", key=key, value=value
                )

    def _on_fitted(self, attempt: Attempt, event: Event) -> None:
        spec = self._folder.read_spec()
        if spec.fit_at_start and event["rank"] == 0:
            settings = {key: decode(Setting, each) for key, each in event["settings"].items()}
            fitted = replace(spec, settings=settings, profile=event["profile"], fit_at_start=False)
            self._folder.write_spec(fitted)

    def _on_adjusted(self, attempt: Attempt, event: Event) -> None:
        self._snapshot.adjusted[event["key"]] = [event["value"], event["reason"]]
        self._on_note(attempt, event)

    def _on_note(self, attempt: Attempt, event: Event) -> None:
        self._folder.journal("note", str(event["text"])[:2000], time=event["time"])

    def _on_result(self, attempt: Attempt, event: Event) -> None:
        self._snapshot.result = [str(line)[:400] for line in event["lines"][:40]]

    def _on_error(self, attempt: Attempt, event: Event) -> None:
        cause = Cause(event["cause"], event["message"], event["fix"], [], bool(event["retry"]))
        attempt.error = attempt.error or cause

    def _on_tensorboard(self, attempt: Attempt, event: Event) -> None:
        self._snapshot.offsets.setdefault(str(event["path"]), 0)


def _phase_of(attempt: Attempt, event: Event) -> OpenPhase | None:
    return next((p for p in attempt.phases if (p.pid, p.id) == (event["pid"], event["id"])), None)
