import os
import signal

import pytest

from azsup.hardware import processes
from azsup_trainers.common.workers import WorkerError, WorkerPool
from tests.trainers.common.squaring import setup


@pytest.mark.parametrize(("fault", "told"), [("SIGKILL", "died"), ("SIGSTOP", "was stuck")])
def test_a_lost_workers_share_is_redone_and_counted_once(tmp_path, fault, told):
    notes, ticks = [], []
    with WorkerPool("toy", 2, setup, stuck_after_s=2, note=notes.append) as pool:
        tasks = [(n, fault if n == 2 else None, tmp_path / "once") for n in range(5)]
        assert pool.map(tasks, ticks.append) == [0, 1, 4, 9, 16]
        pids = pool.pids
    assert sum(ticks) == 5 and told in notes[0]
    assert not any(map(processes.look, pids))


def test_workers_live_across_calls_and_ignore_the_stop_signals():
    with WorkerPool("toy", 1, setup) as pool:
        pool.map([(1, None, None)])
        (pid,) = pool.pids
        os.kill(pid, signal.SIGTERM)
        os.kill(pid, signal.SIGINT)
        assert (pool.map([(3, None, None)]), pool.pids) == ([9], [pid])


def test_a_workers_error_reaches_the_caller():
    with (
        WorkerPool("toy", 1, setup) as pool,
        pytest.raises(WorkerError, match="KeyError: 7") as raised,
    ):
        pool.map([(7, "raise", None)])
    assert isinstance(raised.value.error, KeyError)


def test_a_task_that_kills_every_worker_is_given_up():
    with (
        WorkerPool("toy", 1, setup) as pool,
        pytest.raises(WorkerError, match="so did those before"),
    ):
        pool.map([(1, "SIGKILL", None)])
