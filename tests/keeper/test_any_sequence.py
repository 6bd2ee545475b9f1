"""Every sequence of requests, exits and keeper deaths ends in a true state.

The real transitions and the real stored form drive a model of the processes. A keeper can die
before any of its actions, and its successor has only what was published.
"""

import json
import random
from dataclasses import replace

import pytest

from azsup.keeper import states
from azsup.keeper.actions import Do, Journal, Start
from azsup.keeper.observations import Alive, Fault, Idle, Observations, Over, Recovered
from azsup.keeper.transitions import transition
from azsup.runs.records import decode, dumps
from azsup.runs.snapshot import Attempt, Cause, Snapshot, State
from azsup.runs.spec import Policy
from azsup.runs.wanted import Wanted
from azsup.schedulers.base import Allocation, Wait

CAUSES = {
    0: None,
    1: Cause("exception", "a typo"),
    137: Cause("signal", "killed", retryable=True),
}
REQUESTS = {"": 10, "pause": 8, "pause release": 2, "stop": 1, "stop hurry": 0.5}
HUNG, LOST = Cause("stall", "it hung", retryable=True), Cause("lost", "gone")


class KeeperDiedError(Exception):
    pass


class World:
    def __init__(self, rng):
        self.rng, self.now_s, self.wanted = rng, 0.0, Wanted()
        self.policy = Policy(
            grace_s=3, retries=rng.choice([0, 2]), timeout_s=rng.choice([None, 20])
        )
        self.obeys = rng.choice([Do.ASK, Do.TERMINATE, Do.KILL])
        self.stored, self.snapshot = dumps(Snapshot()), Snapshot()
        self.run = states.load(self.snapshot)
        self.actions_left = None  # Before the keeper dies.
        self.command = self.workers = self.frozen = self.hung = self.claimed = False
        self.slot_free, self.status, self.started = True, None, False
        self.asked = self.stop_seen = self.keeper_died = self.vanished = False
        self.starts = self.releases = 0

    @property
    def has_processes(self):
        return self.command or self.workers

    # What happens to the run.

    def request(self):
        (asks,) = self.rng.choices(list(REQUESTS), list(REQUESTS.values()))
        lasting = {"stop": self.wanted.stop, "hurry": self.wanted.hurry}
        self.wanted = Wanted(**lasting | dict.fromkeys(asks.split(), True))

    def exit(self, status=None):
        if self.command:
            self.command, self.workers = False, self.rng.random() < 0.3
            self.status = self.rng.choice([0, 1, *[137] * 8]) if status is None else status

    def hang(self):
        self.hung = True

    def take_or_free_the_slot(self):
        self.slot_free = not self.slot_free

    def kill_the_keeper(self):
        self.actions_left = self.rng.randrange(3)

    def kill_everything(self):
        self.vanished |= self.has_processes
        self.command = self.workers = self.frozen = False
        self.run = None

    # The keeper.

    def tick(self):
        self.now_s += 1
        try:
            if self.run is None:
                self.recover()
            self.stop_seen |= self.wanted.stop
            if self.snapshot.live_attempt:
                self.advance(self.observe())
            if isinstance(self.run.state, states.Between):
                self.advance(Idle())
            self.publish()
        except KeeperDiedError:
            self.run = self.actions_left = None

    def recover(self):
        self.keeper_died = True
        self.snapshot = decode(Snapshot, json.loads(self.stored))
        self.run = states.load(self.snapshot)
        found = "gone" if self.started else "never started"
        goes_on = self.has_processes or self.status is not None
        self.advance(Recovered("goes on" if goes_on else found, False, LOST))

    def observe(self):
        if not self.has_processes:
            return Over(self.starts, self.status, CAUSES[self.status])
        fault = Fault("stall", HUNG) if self.hung and not self.frozen else None
        return Alive(exited=not self.command, frozen=self.frozen, fault=fault)

    def advance(self, news):
        seen = Observations(news, self.now_s, self.policy, can_resume=True, progressed=False)
        self.run, actions = transition(self.run, seen, self.wanted)
        states.store(self.run, self.snapshot)
        for action in actions:
            if not isinstance(action, Journal):
                self.act(action)

    def risk_death(self):
        if self.actions_left is not None:
            self.actions_left -= 1
            if self.actions_left < 0:
                raise KeeperDiedError

    def publish(self):
        self.risk_death()
        self.stored = dumps(self.snapshot)
        assert states.load(decode(Snapshot, json.loads(self.stored))) == self.run

    def act(self, action):
        self.risk_death()
        if isinstance(action, Start):
            self.start()
        elif action is Do.PUBLISH:
            self.publish()
        elif action is Do.ADMIT:
            self.claimed |= self.slot_free
            self.advance(Allocation() if self.claimed else Wait("a slot"))
        elif action is Do.VACATE:
            assert not self.has_processes
            self.claimed = False
        elif action in (Do.FREEZE, Do.THAW):
            self.frozen = action is Do.FREEZE
        elif action in (Do.ASK, Do.TERMINATE, Do.KILL):
            self.frozen = False
            self.asked |= self.command
            if action in (self.obeys, Do.KILL):
                self.exit(137 if action is Do.KILL else 0)
                self.workers &= action is Do.ASK

    def start(self):
        assert not self.has_processes, "two attempts at once"
        assert not (self.wanted.stop or self.wanted.pause), "started against a request"
        self.snapshot.begin_attempt(Attempt(self.starts + 1, "", self.now_s, 0))
        self.publish()
        self.status, self.started = None, False
        self.risk_death()
        self.starts += 1
        self.command = self.started = True
        self.hung = self.asked = self.frozen = False

    # What must hold.

    def check(self):
        """Of what users read, whenever a keeper has just finished a tick."""
        stored = decode(Snapshot, json.loads(self.stored))
        state = stored.state
        if state.ended or state is State.QUEUED:
            assert not self.has_processes
        if state is State.PAUSED:
            assert self.wanted.pause and (self.frozen or not self.has_processes)
        if state is State.RUNNING:
            assert self.started and not (self.frozen and self.command)
        if state is State.FINISHED:
            assert self.status == 0 and not self.asked
        if state is State.STOPPED:
            assert self.stop_seen
        if state is State.FAILED:
            assert stored.cause.kind in ("timeout", "stall") or self.status != 0
        if state is State.LOST:
            assert self.keeper_died and (self.vanished or not self.has_processes)
        assert stored.failures <= self.policy.retries + 1
        return state


EVENTS = {
    World.request: 6,
    World.exit: 3,
    World.hang: 1,
    World.take_or_free_the_slot: 1,
    World.kill_everything: 0.3,
    lambda world: None: 4,
}


def play(seed):
    world = World(random.Random(seed))
    for event in world.rng.choices(list(EVENTS), list(EVENTS.values()), k=40):
        event(world)
        if world.rng.random() < 0.3:
            world.kill_the_keeper()
        world.tick()
        if world.run and world.check().ended:
            return world.check()
    # Left alone, whatever was going on comes to an end.
    world.actions_left, world.slot_free = None, True
    world.wanted = replace(world.wanted, pause=False, release=False)
    for _ in range(40):
        if not world.wanted.stop and not world.frozen:
            world.exit(0)
        world.tick()
        if world.check().ended:
            return world.check()
    pytest.fail(f"seed {seed} never ended: {world.run}")


def test_every_sequence_ends_in_a_true_state():
    ends = {play(seed) for seed in range(400)}
    assert ends == {state for state in State if state.ended}
