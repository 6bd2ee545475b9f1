import itertools
import threading

import numpy as np
import psutil
import pytest
import torch

from azsup_trainers.common.streams import Streams
from azsup_trainers.common.workers import WorkerError
from azsup_trainers.transformer.data import loader as loader_module
from azsup_trainers.transformer.data.loader import Loader
from azsup_trainers.transformer.data.plan import Batching, Extent, Position, StepPlan, plan_steps
from tests.trainers.transformer.small import random_corpus


@pytest.fixture
def corpus(tmp_path):
    return random_corpus(tmp_path)


def endless(corpus):
    return plan_steps(corpus, Batching(0, 40, True, 100), Position())


def open_loader(corpus, plans, workers=0, note=print):
    return Loader(corpus, plans, Streams(torch.device("cpu")), workers=workers, depth=2, note=note)


def loader_workers():
    return [child for child in psutil.Process().children() if "loader" in child.cmdline()]


def left_running():
    return [
        thread for thread in threading.enumerate() if thread.name == "loader"
    ] + loader_workers()


def test_workers_deliver_what_a_thread_does_in_the_same_order_even_if_one_dies(corpus):
    def labels(workers):
        found = []
        with open_loader(corpus, itertools.islice(endless(corpus), 25), workers) as loader:
            for step in loader.steps():
                found.append(step.batches[0].labels.tolist())
                if workers and len(found) == 3:
                    loader_workers()[0].kill()
        assert not left_running()
        return found

    assert len(labels(0)) == 25
    assert labels(2) == labels(0)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("way_out", [None, ValueError, KeyboardInterrupt])
def test_prefetching_stops_on_every_way_out(corpus, workers, way_out):
    caught = None
    try:
        with open_loader(corpus, endless(corpus), workers) as loader:
            next(loader.steps())
            assert len(left_running()) == 1 + workers
            if way_out:
                raise way_out
    except (ValueError, KeyboardInterrupt) as error:
        caught = type(error)
    assert caught is way_out
    assert not left_running()


def test_it_works_ahead_but_only_as_far_as_its_depth(corpus):
    made, full = [], threading.Event()

    def plans():
        for plan in endless(corpus):
            made.append(plan)
            if len(made) == 3:  # Two in the queue, and one in hand.
                full.set()
            yield plan

    with open_loader(corpus, plans()):
        assert full.wait(30)
    assert len(made) == 3


@pytest.mark.parametrize(("workers", "kind"), [(0, IndexError), (1, WorkerError)])
def test_an_error_reaches_the_main_thread(corpus, workers, kind):
    outside = iter([StepPlan([np.array([10**6])], Extent(1, 1, 1, Position()))])
    with (
        pytest.raises(kind, match="out of bounds"),
        open_loader(corpus, outside, workers) as loader,
    ):
        next(loader.steps())
    assert not left_running()


def test_a_stuck_loader_neither_blocks_requests_nor_the_way_out(corpus, monkeypatch):
    assert loader_module.JOIN_PATIENCE_S == 5
    monkeypatch.setattr(loader_module, "JOIN_PATIENCE_S", 0.1)
    release, notes = threading.Event(), []

    def stuck():
        release.wait()
        yield from ()

    def stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), open_loader(corpus, stuck(), 0, notes.append) as loader:
        next(loader.steps(waiting=stop))
    assert notes == ["the data loader did not stop within 0.1 s; going on"]
    release.set()
    for thread in left_running():
        thread.join()


def test_a_frozen_worker_is_ended(corpus):
    notes = []
    with open_loader(corpus, endless(corpus), 1, notes.append) as loader:
        steps = loader.steps()
        next(steps)
        (worker,) = loader_workers()
        worker.suspend()
    assert not worker.is_running()
    assert notes == []
