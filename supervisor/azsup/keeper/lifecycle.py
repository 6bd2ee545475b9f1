"""What follows the end of an attempt. Pure: no clock, file or process."""

from dataclasses import dataclass, replace

from azsup.runs.snapshot import Cause, Ending, State

DEFAULT_RETRIES = 3
_LONGEST_BACKOFF_S = 60.0


@dataclass(frozen=True)
class Restart:
    delay_s: float


@dataclass(frozen=True)
class End:
    state: State
    cause: Cause | None = None


def allowed_retries(given: int | None, can_resume: bool) -> int:
    """Without a checkpoint to go on from, starting again could overwrite the command's files."""
    if given is not None:
        return given
    return DEFAULT_RETRIES if can_resume else 0


def backoff_s(failures: int) -> float:
    return min(2.0 ** min(failures - 1, 10), _LONGEST_BACKOFF_S)


def after_exit(cause: Cause | None, stopped: bool, failures: int, retries: int) -> Restart | End:
    """`failures` counts this one, and those before it since the last new checkpoint."""
    # A stop whose save found no room has lost work, and must not look like a clean one.
    if stopped and not (cause and cause.kind == "disk_full"):
        return End(State.STOPPED)
    if cause is None:
        return End(State.FINISHED)
    if cause.kind == "lost":
        return End(State.LOST, cause)
    if stopped or not cause.retryable or retries == 0:
        return End(State.FAILED, cause)
    if failures > retries:
        message = f"{cause.message} ({failures} attempts in a row, with no new checkpoint)"
        return End(State.FAILED, replace(cause, message=message))
    return Restart(backoff_s(failures))


def unclean_stop(ending: Ending, cause: Cause | None) -> str | None:
    """What went wrong in an attempt that was asked to end, if anything did."""
    if cause is None:
        return None
    if cause.kind in ("signal", "exit"):
        return "it was still going when its time to save ran out" if ending.terminated else None
    asked_for = any(word in cause.message for word in ("KeyboardInterrupt", "Signal", "SIGTERM"))
    return None if asked_for else f"it failed while stopping ({cause.message})"
