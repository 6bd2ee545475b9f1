"""Pausing: at a safe point if the trainer has them, and then the whole tree is frozen."""

from azsup.hardware import processes
from azsup.keeper.process import tree
from azsup.keeper.publishing import Publisher
from azsup.runs.snapshot import Attempt, Snapshot, State
from azsup.runs.wanted import Wanted

_SAFE_POINT_PATIENCE_S = 10.0


def is_saving(snapshot: Snapshot, attempt: Attempt, wanted: Wanted) -> bool:
    return attempt.can_save and wanted.save not in (None, snapshot.save_answered)


def follow_wanted(
    snapshot: Snapshot, attempt: Attempt, wanted: Wanted, publisher: Publisher, can_freeze: bool
) -> bool:
    """Pause or go on, as asked. Returns whether the run is paused."""
    saving = is_saving(snapshot, attempt, wanted)
    if not wanted.pause:
        snapshot.clock.start()
        attempt.pause_asked_s, attempt.at_safe_point = None, False
    elif attempt.pause_asked_s is None:
        attempt.pause_asked_s = snapshot.clock.read()
    publisher.orders(wanted)  # Before a thaw, so that the trainer wakes to the new clock.

    if attempt.frozen and (saving or not wanted.pause):
        tree.thaw(attempt)
        attempt.frozen = False
    if not wanted.pause:
        return False
    if saving and not attempt.at_safe_point:  # It has to run on to one.
        snapshot.clock.start()
        publisher.orders(wanted)
        return False
    was_paused = snapshot.state is State.PAUSED
    waited_s = snapshot.clock.read() - (attempt.pause_asked_s or 0)
    by_force = not attempt.checks_in or waited_s > _SAFE_POINT_PATIENCE_S
    if saving or not (attempt.at_safe_point or (can_freeze and by_force)):
        return was_paused
    snapshot.clock.halt()
    if can_freeze:
        trainer = processes.find(attempt.trainer)
        settled = was_paused and attempt.frozen and not (trainer and not trainer.frozen)
        if not settled:
            attempt.frozen = True
            publisher.snapshot()  # First, or a keeper killed here would never thaw it.
            tree.freeze(attempt)
    return True
