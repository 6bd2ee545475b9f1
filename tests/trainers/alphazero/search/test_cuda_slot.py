import contextlib

import numpy as np
import pytest
import torch

from azsup_trainers.alphazero.games.dots_and_boxes.features import describe_each, empty_features
from azsup_trainers.alphazero.games.dots_and_boxes.rules import empty_positions
from azsup_trainers.alphazero.network import Network, Shape
from azsup_trainers.alphazero.search.cuda_slot import CudaSlot, padded_size
from azsup_trainers.alphazero.search.evaluator import make_evaluator
from azsup_trainers.alphazero.train.rating import late_positions
from azsup_trainers.common.device import open_device
from tests.trainers.alphazero.slow_twins import CPU


class LazyDevice:
    """Like a stream, it does what was queued only when the host waits for an event."""

    def __init__(self, monkeypatch):
        self.queue, self.capturing, self.captures, self.passes = [], None, 0, 0
        self.pools, self.streams = set(), set()
        device, copy = self, torch.Tensor.copy_

        class Event:
            recorded = 0

            def record(self):
                self.recorded = len(device.queue)

            def synchronize(self):
                for index, work in enumerate(device.queue[: self.recorded]):
                    device.queue[index] = lambda: None
                    work()

        class Graph(list):
            def replay(self):
                device.queue += self

            def pool(self):
                return id(self)

        class Stream:
            def wait_stream(self, other):
                pass

        @contextlib.contextmanager
        def capture(graph, pool, stream):
            assert self.passes >= 3
            self.pools.add(pool or graph.pool())
            self.streams.add(stream)
            self.capturing, self.captures = graph, self.captures + 1
            yield
            self.capturing = None

        def lazy_copy(target, source, non_blocking):
            assert non_blocking
            self.queue.append(lambda: copy(target, source))

        stand_ins = {"Event": Event, "CUDAGraph": Graph, "Stream": Stream, "graph": capture}
        stand_ins |= {"current_stream": Stream, "stream": contextlib.nullcontext}
        for name, stand_in in stand_ins.items():
            monkeypatch.setattr(torch.cuda, name, stand_in)
        monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
        monkeypatch.setattr(torch.Tensor, "copy_", lazy_copy)

    def double(self, features):
        self.passes += 1
        answers = torch.zeros(features.shape)
        queue = self.queue if self.capturing is None else self.capturing
        queue.append(lambda: torch.mul(features, 2.0, out=answers))
        return answers


@pytest.mark.parametrize("graphs", [False, True])
def test_slots_never_read_or_overwrite_a_buffer_that_is_in_use(monkeypatch, graphs):
    device, rng = LazyDevice(monkeypatch), np.random.default_rng(0)
    slots = [CudaSlot(device.double, torch.device("cpu"), graphs) for _ in range(2)]
    for count in (20, 20, 17, 3, 20):
        batches = rng.integers(100, size=(2, count, 5), dtype=np.uint8)
        for slot, batch in zip(slots, batches, strict=True):
            slot.submit(batch)
        for slot, batch in zip(slots, batches, strict=True):
            assert np.array_equal(slot.collect(), 2.0 * batch)
    assert device.captures == (4 if graphs else 0)


def test_a_slots_graphs_share_their_memory_and_their_side_stream(monkeypatch):
    device = LazyDevice(monkeypatch)
    slot = CudaSlot(device.double, torch.device("cpu"), graphs=True)
    for count in (100, 20, 3):
        slot.submit(np.zeros((count, 5), np.uint8))
    assert (device.captures, len(device.pools), len(device.streams)) == (3, 1, 1)


def test_batches_are_padded_to_few_sizes_with_little_waste():
    assert all(count <= padded_size(count) <= max(8, 1.5 * count) for count in range(1, 1025))
    assert len({padded_size(count) for count in range(1, 257)}) == 11


@pytest.mark.gpu
@pytest.mark.parametrize("graphs", [False, True])
def test_the_gpu_answers_as_the_cpu_does_also_after_new_weights(graphs):
    shape = Shape(5, 5, "resnet", 32, 2)
    board = shape.board()
    features = empty_features(board, 20)
    positions = late_positions(board, 20, 60, np.random.default_rng(0))
    describe_each(board, positions, empty_positions(board), features)
    gpu, cpu = make_evaluator(shape, open_device("cuda"), graphs), make_evaluator(shape, CPU)
    for _ in range(2):
        weights = Network(shape).weights()
        gpu.load(weights)
        cpu.load(weights)
        assert gpu(features) == pytest.approx(cpu(features), abs=0.05)
