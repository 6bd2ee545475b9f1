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
# The keys of release 0.1, but for its warnings.
RELEASED_STATE = """state cause exit_code dir host boot keeper written written_s clock submitted
    waiting_for claims restart_at_s last_failure failures longest_quiet_s step metrics progress
    phase_seconds checkpoints best furthest_step save_answered applied adjusted lowered result
    usage size_bytes offsets version"""
RELEASED_ATTEMPT = """number token started_s output_start oom_kills shim trainer processes ending
    over under_way checks_in checked_in can_save logs_metrics reports_progress progressed error
    lead_pid phases pause_asked_s at_safe_point frozen active_s signs_of_life"""


@pytest.fixture
def folder(azsup, monkeypatch):
    # A keeper reaps all of its children, which here are other tests' too.
    monkeypatch.setattr(Attempts, "_reap", lambda self: self._shim and self._shim.wait())
    monkeypatch.setattr(processes, "children", children_but_ours(processes.children))
    folder = RunFolder(azsup.cwd / "r")
    folder.path.mkdir()
    folder.lay_out()
    folder.make_room()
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


def test_a_paused_run_of_the_released_keeper_is_taken_over(folder):
    first = keeper_of(folder, SAVER)
    tick_until(first, Running, lambda: first.snapshot.attempt.signs_of_life)
    raise_flag(folder, "pause")
    tick_until(first, Paused)
    stored = json.loads(folder.state_file.read_text())
    attempt = {key: stored["attempt"][key] for key in RELEASED_ATTEMPT.split()}
    released = {key: stored[key] for key in RELEASED_STATE.split()}
    released |= {"attempt": attempt, "warnings": {"non_finite loss": "loss is NaN at step 7"}}
    folder.state_file.write_text(json.dumps(released))
    second = keeper_of(folder)
    assert tick_until(second, Paused).attempt.trainer == first.snapshot.attempt.trainer
    assert second.status.warnings == [("non_finite", "loss is NaN at step 7")]
    raise_flag(folder, "stop")
    assert tick_until(second, Ended).exit_code == 0
    first.attempts._shim.wait()


def test_an_attempt_that_its_keeper_never_got_to_start_is_started_as_the_first(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Attempts, "start", lambda *_: None)
        keeper_of(folder, "import sys; sys.exit(len(sys.argv) - 2)", resume_args=["b"]).tick()
    ended = tick_until(keeper_of(folder), Ended)
    assert (ended.state, ended.attempt.number) == ("finished", 1)


def test_a_shim_killed_before_it_starts_the_command_is_replaced(folder, monkeypatch, tmp_path):
    (killed := tmp_path / "killed.py").write_text("import os\nos.kill(os.getpid(), 9)")
    keeper = keeper_of(folder, "pass")
    with monkeypatch.context() as patch:
        patch.setattr(shim, "__file__", str(killed))
        keeper.tick()
    ended = tick_until(keeper, Ended)
    assert (ended.state, ended.attempt.number) == ("finished", 1)


def test_missing_files_of_azsup_are_named(folder, monkeypatch):
    monkeypatch.setattr(shim, "__file__", "/gone/shim.py")
    cause = tick_until(keeper_of(folder, "pass"), Ended).cause
    assert "azsup's own files are missing (/gone/shim.py)" in cause.message
