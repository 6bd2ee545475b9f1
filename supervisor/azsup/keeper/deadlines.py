"""When quiet becomes a hang. Pure; all times are on the run's clock."""

from dataclasses import dataclass

from azsup.runs.snapshot import Attempt, OpenPhase
from azsup.runs.spec import Policy
from azsup.units import format_duration

FIRST_SIGN_FACTOR = 3
_RHYTHM_FACTOR = 5
_RHYTHM_SIGNS = 5
_UNKNOWN_RHYTHM_FACTOR = 10


@dataclass(frozen=True)
class Stall:
    message: str
    fatal: bool


def find_stall(
    attempt: Attempt, policy: Policy, longest_quiet_s: float, now_s: float, *, registered: bool
) -> Stall | None:
    timed = _timed_phases(attempt)
    for phase in timed:
        if phase.deadline_s and now_s - phase.advanced_s > phase.deadline_s:
            limit = format_duration(phase.deadline_s)
            return Stall(f'phase "{phase.name}" made no progress for {limit}', fatal=True)
    # A phase's deadline vouches for its quiet. A registered trainer checks in every second, so
    # there --stall-timeout can still be the shorter limit.
    if timed and not (registered and attempt.checks_in and policy.stall_timeout_s):
        return None
    if policy.stall_timeout_s:
        limit_s = policy.stall_timeout_s * (1 if attempt.signs_of_life else FIRST_SIGN_FACTOR)
    else:
        known = attempt.signs_of_life >= _RHYTHM_SIGNS
        floor_s = policy.least_stall_s * (1 if known else _UNKNOWN_RHYTHM_FACTOR)
        limit_s = max(floor_s, _RHYTHM_FACTOR * longest_quiet_s)
    if now_s - attempt.active_s <= limit_s:
        return None
    message = f"no output or metrics for {format_duration(limit_s)}"
    return Stall(message, fatal=policy.stall_timeout_s is not None)


def _timed_phases(attempt: Attempt) -> list[OpenPhase]:
    """Each process's innermost phase that has a deadline."""
    return list({phase.pid: phase for phase in attempt.phases if phase.deadline_s}.values())
