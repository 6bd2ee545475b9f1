"""A `Keeper` in the test's own process, ticked by hand over a real shim."""

import json
import os
import sys
import time

import pytest

from azsup.hardware import processes
from azsup.keeper.loop import Keeper
from azsup.keeper.process import shim
from azsup.keeper.process.attempts import Attempts
from azsup.keeper.states import Ended, Paused, Queued, Running
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Snapshot, State
from azsup.runs.spec import Origin, Policy, Spec
from azsup.runs.wanted import lower_flag, raise_flag
from azsup.schedulers.base import Allocation, Scheduler, Wait
from tests.driver import until

SAVER = (
    "import signal, sys, time; signal.signal(15, lambda *_: sys.exit(0)); print(1); time.sleep(99)"
)


@pytest.fixture
def folder(azsup, monkeypatch):
    # A keeper reaps all of its children, which here are other tests' too.
    monkeypatch.setattr(Attempts, "_reap", lambda self: self._shim and self._shim.wait())
    monkeypatch.setattr(processes, "children", children_but_ours(processes.children))
    folder = RunFolder(azsup.cwd / "r")
    folder.path.mkdir()
    folder.lay_out()
    folder.write_snapshot(Snapshot().reopened(State.STARTING))
    return folder


def children_but_ours(children):
    return lambda pid: [] if pid == os.getpid() else children(pid)


def keeper_of(folder, code=None, scheduler=Scheduler, **policy):
    """A first keeper if given the code to run, or else one that takes over."""
    if code:
        command, origin = [sys.executable, "-c", code, "a"], Origin("/", sys.executable)
        folder.write_spec(Spec("r", time.time(), command, policy=Policy(**policy), origin=origin))
    spec = folder.read_spec()
    keeper = Keeper(folder, spec, folder.read_snapshot(), os.environ, scheduler(folder, spec))
    keeper.begin() if code else keeper.recover()
    return keeper


def tick_until(keeper, kind, condition=lambda: True):
    until(lambda: keeper.tick() and isinstance(keeper.run.state, kind) and condition())
    return keeper.folder.read_snapshot()


def test_it_waits_for_its_allocation_and_then_runs_with_it(folder):
    class Busy(Scheduler):
        answer = Wait("a GPU")

        def admit(self, snapshot):
            return self.answer

    keeper = keeper_of(folder, "import os, sys; sys.exit(int(os.environ['GIVEN']))", Busy)
    assert tick_until(keeper, Queued).waiting_for == "a GPU"
    assert keeper.snapshot.clock.read() == 0
    keeper.scheduler.answer = Allocation({"GIVEN": "5"})
    ended = tick_until(keeper, Ended)
    assert (ended.state, ended.exit_code, ended.waiting_for) == ("failed", 5, None)


def test_each_step_of_a_pause_and_a_stop_can_be_taken_by_another_keeper(folder):
    first = keeper_of(folder, SAVER)
    trainer = tick_until(
        first, Running, lambda: first.snapshot.attempt.signs_of_life
    ).attempt.trainer
    raise_flag(folder, "pause")
    tick_until(keeper_of(folder), Paused)
    assert processes.find(trainer).frozen
    lower_flag(folder, "pause")
    tick_until(keeper_of(folder), Running)
    assert not processes.find(trainer).frozen
    raise_flag(folder, "stop")
    keeper_of(folder).tick()
    orders, snapshot = json.loads(folder.orders_file.read_text()), folder.read_snapshot()
    assert orders["grace_ends_s"] == snapshot.attempt.ending.terminate_at_s
    ended = tick_until(keeper_of(folder), Ended)
    assert (ended.state, ended.exit_code, ended.unsaved) == ("stopped", 0, None)
    first.attempts._shim.wait()


def test_an_attempt_that_its_keeper_never_got_to_start_is_started_as_the_first(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Attempts, "start", lambda *_: None)
        keeper_of(folder, "import sys; sys.exit(len(sys.argv) - 2)", resume_args=["b"]).tick()
    ended = tick_until(keeper_of(folder), Ended)
    assert (ended.state, ended.attempt.number) == ("finished", 1)


def test_missing_files_of_azsup_are_named(folder, monkeypatch):
    monkeypatch.setattr(shim, "__file__", "/gone/shim.py")
    cause = tick_until(keeper_of(folder, "pass"), Ended).cause
    assert "azsup's own files are missing (/gone/shim.py)" in cause.message
