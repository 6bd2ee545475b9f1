"""The keeper's decisions, one at a time."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from azsup.keeper.actions import Do, Journal, Lower, Start
from azsup.keeper.observations import (
    Alive,
    Fault,
    Idle,
    Observations,
    Over,
    Recovered,
    Refused,
    Restarted,
)
from azsup.keeper.states import (
    Ended,
    Exiting,
    Lifecycle,
    Paused,
    Pausing,
    Queued,
    Released,
    Requeued,
    Running,
    Starting,
    Stopping,
)
from azsup.keeper.transitions import transition
from azsup.runs.snapshot import Cause, State
from azsup.runs.spec import Policy
from azsup.runs.wanted import Wanted
from azsup.schedulers.base import Allocation, Interruption, Wait

CRASH = Cause("signal", "killed", retryable=True)
OOM = Cause("gpu_oom", "the GPU is full", retryable=True)
HUNG = Cause("stall", "it hung", retryable=True)
BUG, FULL, LOST = Cause("exception", "typo"), Cause("disk_full", "full"), Cause("lost", "gone")
PREEMPTED = Cause("preempted", "preempted")
PREEMPTION = Interruption("preempted", PREEMPTED, signalled=True)
CANCELLATION = Interruption("cancelled", None, signalled=True)
RUNNING, FROZEN, STOPPED = Running(True), Paused(90, frozen=True), Ended(State.STOPPED)
LISTENS = Alive(checks_in=True)
BEGIN_STOP, REQUEUE = [Do.PUBLISH, Do.ASK], [Do.PUBLISH, Do.REQUEUE]


def over(cause=None, **facts):
    return Over(1, int(cause is not None), cause, **facts)


def step(state, news, wants="", failures=0, policy=None, **seen):
    """At 100 s on the run's clock, with a grace of 30 s and a checkpoint to resume from."""
    observations = Observations(news, 100, policy or Policy(), **{"can_resume": True} | seen)
    wanted = Wanted(**dict.fromkeys(wants.split(), True))
    return transition(Lifecycle(state, failures), observations, wanted)


# The state, what is seen, what is wanted; then the next state and the actions.
TABLE = [
    (Starting(), Idle(), "", Starting(), [Do.ADMIT]),
    (Starting(), Wait("a GPU"), "", Queued("a GPU"), []),
    (Queued("a GPU"), Allocation(), "", Running(False), [Start(Allocation())]),
    (Queued("a GPU"), Idle(), "stop", STOPPED, [Do.VACATE]),
    (Starting(101), Idle(), "", Starting(101), []),
    (Starting(101), Idle(), "pause", Released(101), [Do.VACATE]),
    (Released(101), Idle(), "", Starting(101), []),
    (Starting(69), Idle(gpu_held=True), "", Starting(69), [Do.ADMIT]),
    (Running(False), Alive(launched=False), "pause", Running(False), []),
    (Running(False), Alive(), "", RUNNING, []),
    # Pausing.
    (RUNNING, Alive(), "pause", Paused(100, True), [Do.FREEZE]),
    (RUNNING, LISTENS, "pause", Pausing(100, True), []),
    (
        Pausing(95, True),
        replace(LISTENS, at_safe_point=True),
        "pause",
        Paused(95, True),
        [Do.FREEZE],
    ),
    (Pausing(89, True), LISTENS, "pause", Paused(89, True), [Do.FREEZE]),
    (FROZEN, Alive(frozen=True), "pause", FROZEN, []),
    (FROZEN, Alive(frozen=False), "pause", FROZEN, [Do.FREEZE]),
    (FROZEN, Alive(saving=True, at_safe_point=True), "pause", Paused(90, False), [Do.THAW]),
    (FROZEN, Alive(saving=True), "pause", Pausing(90, True), [Do.THAW]),
    (FROZEN, Alive(frozen=True), "", RUNNING, [Do.THAW]),
    # Stopping.
    (RUNNING, Alive(), "stop", Stopping("stop", 130), BEGIN_STOP),
    (FROZEN, Alive(), "pause release", Stopping("release", 130), BEGIN_STOP),
    (RUNNING, Alive(fault=Fault("stall", HUNG)), "", Stopping("stall", 130, HUNG), BEGIN_STOP),
    (Stopping("stop", 101), Alive(exited=True), "stop", Stopping("stop", 101), [Do.ASK]),
    (Stopping("stop", 130), Alive(), "stop hurry", Stopping("stop", 100), [Do.TERMINATE]),
    (Stopping("stop", 95), Alive(), "stop", Stopping("stop", 95), [Do.KILL]),
    (RUNNING, Alive(exited=True), "stop", Exiting(100.5, State.RUNNING), []),
    (Exiting(100, State.RUNNING), Alive(), "", Stopping("leftovers", 100), [Do.TERMINATE]),
    # The end of an attempt.
    (RUNNING, over(), "stop", Ended(State.FINISHED), [Do.VACATE]),
    (RUNNING, over(BUG), "stop", Ended(State.FAILED, BUG), [Do.VACATE]),
    (RUNNING, over(CRASH), "", Starting(101), []),
    (RUNNING, over(CRASH), "stop", STOPPED, [Do.VACATE]),
    (RUNNING, over(CRASH, lost=LOST), "", Ended(State.LOST, LOST), [Do.VACATE]),
    (RUNNING, over(OOM), "", Starting(101), [Lower(OOM)]),
    (RUNNING, over(OOM, enlarged="a whole GPU"), "", Starting(), []),
    (Stopping("stop", 130), over(CRASH), "stop", STOPPED, [Do.VACATE]),
    (Stopping("stop", 130), over(FULL), "stop", Ended(State.FAILED, FULL), [Do.VACATE]),
    (Stopping("stall", 130, HUNG), over(), "", Starting(101), []),
    (Stopping("release", 130), over(), "pause release", Released(), [Do.VACATE]),
    (Stopping("release", 130), over(), "", Starting(), [Do.ADMIT]),
    # A new keeper.
    (RUNNING, Recovered("goes on", False, LOST), "", RUNNING, [Do.THAW]),
    (FROZEN, Recovered("goes on", False, LOST), "", FROZEN, []),
    (Stopping("stop", 130), Recovered("goes on", False, LOST), "", Stopping("stop", 130), []),
    (Running(False), Recovered("never started", False, LOST), "", Starting(), []),
    (RUNNING, Recovered("gone", False, LOST), "", Ended(State.LOST, LOST), [Do.VACATE]),
    (Released(), Recovered("gone", True, LOST), "", Released(), []),
    (RUNNING, Restarted(LOST), "", Starting(), []),
    (STOPPED, Idle(), "", STOPPED, []),
    (
        Requeued(PREEMPTED),
        Refused("no"),
        "",
        Ended(State.FAILED, replace(PREEMPTED, evidence=["no"])),
        [Do.VACATE],
    ),
]
INTERRUPTED = [
    (RUNNING, Alive(), PREEMPTION, Stopping("interrupted", 130), BEGIN_STOP),
    (RUNNING, Alive(exited=True), PREEMPTION, Stopping("interrupted", 130), BEGIN_STOP),
    (Stopping("interrupted", 130), over(), PREEMPTION, Requeued(PREEMPTED), REQUEUE),
    (RUNNING, over(CRASH), PREEMPTION, Requeued(PREEMPTED), REQUEUE),
    (RUNNING, over(), replace(PREEMPTION, signalled=False), Ended(State.FINISHED), [Do.VACATE]),
    (Starting(101), Idle(), CANCELLATION, STOPPED, [Do.VACATE]),
]


def effects(outcome):
    run, actions = outcome
    return run.state, [action for action in actions if not isinstance(action, Journal)]


@pytest.mark.parametrize(("state", "news", "wants", "after", "actions"), TABLE)
def test_each_transition(state, news, wants, after, actions):
    assert effects(step(state, news, wants)) == (after, actions)


@pytest.mark.parametrize(("state", "news", "interruption", "after", "actions"), INTERRUPTED)
def test_each_transition_when_the_scheduler_interrupts(state, news, interruption, after, actions):
    assert effects(step(state, news, interruption=interruption)) == (after, actions)


def test_what_would_start_from_zero_is_not_started_again_unasked():
    afresh = {"can_resume": False, "starts_afresh": True}
    for outcome in (
        step(RUNNING, over(CRASH), **afresh),
        step(RUNNING, over(CRASH), interruption=PREEMPTION, **afresh),
        step(RUNNING, Restarted(LOST), **afresh),
    ):
        assert isinstance(outcome[0].state, Ended)
    assert step(RUNNING, over(CRASH), policy=Policy(retries=1), **afresh)[0].state == Starting(101)


def test_a_timeout_stops_and_is_never_retried():
    policy = Policy(timeout_s=100, retries=9)
    stopping = step(RUNNING, Alive(), policy=policy)[0].state
    ended = step(stopping, over(CRASH), policy=policy)[0].state
    assert (stopping.reason, ended.outcome, ended.cause.kind) == ("timeout", "failed", "timeout")


def test_where_it_cannot_freeze_only_a_safe_point_pauses():
    assert step(Pausing(0, True), LISTENS, "pause", can_freeze=False)[0].state == Pausing(0, True)
    paused = step(RUNNING, Alive(at_safe_point=True), "pause", can_freeze=False)
    assert effects(paused) == (Paused(100, frozen=False), [])


def test_a_time_limit_too_short_to_save_in_is_not_requeued_for_ever():
    limit = Interruption("time limit", Cause("timeout", "time limit"))
    ending = (Stopping("interrupted", 130), over())
    assert isinstance(step(*ending, "", 3, interruption=limit, progressed=True)[0].state, Requeued)
    assert isinstance(step(*ending, "", 3, interruption=limit, progressed=False)[0].state, Ended)


@given(st.integers(0, 5000), st.integers(0, 5000), st.booleans())
def test_retries_are_bounded_and_so_is_their_delay(failures, retries, progressed):
    policy = Policy(retries=retries)
    state = step(RUNNING, over(CRASH), "", failures, policy, progressed=progressed)[0].state
    assert isinstance(state, Starting) == ((0 if progressed else failures) < retries)
    assert isinstance(state, Ended) or 101 <= state.at_s <= 160
