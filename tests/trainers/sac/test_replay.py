import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from azsup.trainer import TrainerError, UserError
from azsup_trainers.common.device import Compute
from azsup_trainers.sac import replay as replay_module
from azsup_trainers.sac.replay import Replay, place_replay
from azsup_trainers.sac.task import Shape
from tests.trainers.sac.small import job_in

CPU = torch.device("cpu")
SIZES = st.lists(st.integers(1, 25), max_size=6)


def add(replay, numbers, count):
    values = list(itertools.islice(numbers, count))
    replay.add(np.array(values, np.float32)[:, None])
    return values


@given(st.integers(1, 20), SIZES, SIZES)
def test_a_snapshot_is_the_newest_rows_as_they_were_whatever_is_added_later(
    capacity, before, after
):
    replay, numbers = Replay(capacity, 1, CPU, "host"), itertools.count()
    added = [value for count in before for value in add(replay, numbers, count)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay_module, "_CHUNK_BYTES", 8)
        snapshot = replay.snapshot()
    for count in after:
        add(replay, numbers, count)
    assert snapshot.finish()[:, 0].tolist() == added[-capacity:]


@pytest.mark.parametrize("place", ["host", "gpu"])
def test_samples_are_of_all_the_rows_stored_and_no_others(place):
    replay = Replay(100, 1, CPU, place)
    stored = add(replay, itertools.count(1), 10)
    batch = replay.sample(400, torch.Generator().manual_seed(0), np.random.default_rng(0))
    assert set(batch.flatten().tolist()) == set(stored)


@pytest.mark.parametrize(("place", "wanted"), [("pinned", True), ("host", False)])
def test_only_a_fresh_pinned_batch_is_copied_without_blocking(place, wanted, monkeypatch):
    replay, seen, empty = Replay(10, 1, CPU, place), [], torch.empty
    add(replay, itertools.count(), 10)
    monkeypatch.setattr(
        torch, "empty", lambda *size, pin_memory: seen.append(pin_memory) or empty(size)
    )
    monkeypatch.setattr(torch.Tensor, "to", lambda _, __, non_blocking: seen.append(non_blocking))
    for _ in range(2):
        replay.sample(4, torch.Generator(), np.random.default_rng(0))
    assert seen == [wanted] * 4


def test_the_buffer_goes_on_the_gpu_only_if_it_fits(tmp_path, monkeypatch, capsys):
    def place(free_bytes, **values):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free_bytes, 2**34))
        job = job_in(tmp_path, buffer_size=1_000_000, **values)  # 36 MB
        return place_replay(job, Shape(3, 1), Compute(torch.device("cuda"), "bf16"))

    assert place(2**30) == "gpu"
    assert place(2**25) == "pinned"
    assert "replay=pinned (was auto" in capsys.readouterr().out
    assert place(2**30, replay="host") == "host"
    with pytest.raises(TrainerError, match="Lower buffer_size"):
        place(2**25, replay="gpu")


def test_a_buffer_larger_than_memory_is_refused_at_the_start(tmp_path):
    with pytest.raises(UserError, match="Lower buffer_size"):
        place_replay(job_in(tmp_path, buffer_size=10**13), Shape(3, 1), Compute(CPU, "fp32"))
