"""Why a key does not apply to the selected runs. The footer lights the keys that do."""

from collections.abc import Sequence

from azsup.runs.status import RunStatus

_ONE_AT_A_TIME = ("resume", "edit", "rename")


def refusal(action: str, runs: Sequence[RunStatus]) -> str | None:
    """None if it applies to any of them."""
    if action == "new":
        return None
    if not runs:
        return "No run is selected. Press n to start one"
    if len(runs) > 1 and action in _ONE_AT_A_TIME:
        return "That is a sweep. Unfold it with enter, and select one of its runs"
    return _refusal(action, runs[0]) if all(_refusal(action, run) for run in runs) else None


def is_paused(runs: Sequence[RunStatus]) -> bool:
    live = [run for run in runs if not run.state.ended]
    return bool(live) and all(run.wanted.pause for run in live)


def _refusal(action: str, run: RunStatus) -> str | None:
    name, attempt, trainer = f'"{run.name}"', run.snapshot.live_attempt, run.spec.trainer
    if action in ("tag", "note"):
        return None
    if action == "rename":
        return None if run.state.ended else f"{name} can be renamed once it has ended"
    if action == "resume":
        return None if run.state.ended or run.wanted.pause else f"{name} is already {run.state}"
    if run.state.ended:
        return f"{name} has ended ({run.state}). Press r to resume it"
    if action != "stop" and run.wanted.stop:
        return f"{name} is stopping"
    if action == "cycle" and not run.spec.display.cycle:
        return f"{name} has no modes to step through"
    if action == "checkpoint" and not (attempt and (trainer or run.snapshot.answers_save)):
        return (
            f"{name} cannot be asked to save: it has no PyTorch step or azsup.safe_point(save) yet"
        )
    takes_settings = attempt is not None and (
        attempt.checks_in or attempt.can_rescue or attempt.reads_settings
    )
    if action == "edit" and not (run.spec.display.live if trainer else takes_settings):
        return f"{name} has no live settings: it has no PyTorch step or azsup.live_settings() yet"
    return None
