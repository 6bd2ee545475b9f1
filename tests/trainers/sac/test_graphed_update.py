import contextlib

import numpy as np
import pytest
import torch

from azsup_trainers.common.device import open_device
from azsup_trainers.sac.agent import Agent
from azsup_trainers.sac.graphed_update import GraphedUpdate
from azsup_trainers.sac.learner import Rates
from azsup_trainers.sac.settings import SacSettings
from azsup_trainers.sac.task import Shape

RATES = Rates(1e-3, 0.99, 0.005, -1.0)


class Cuda:
    """Stands in for streams and graphs. Like a real capture, it records and runs nothing."""

    def __init__(self):
        self.log, self.capturing, self.applied = [], None, []

    def update(self, batch, noise, rates):
        result = torch.zeros(1)

        def kernels():
            self.applied.append((batch.item(), noise.item(), rates.learning_rate))
            result.copy_(batch)

        if self.capturing:
            self.capturing.replay = kernels
        else:
            self.log.append("update")
            kernels()
        return result

    def install(self, monkeypatch):
        log = self.log

        class Stream:
            def __init__(self, name="side"):
                self.name = name

            def wait_stream(self, other):
                log.append(f"{self.name} waits for {other.name}")

        @contextlib.contextmanager
        def capture(graph, pool, stream):
            log.append("capture")
            self.capturing = graph
            yield
            self.capturing = None

        monkeypatch.setattr(torch.cuda, "Stream", Stream)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda: Stream("main"))
        monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
        monkeypatch.setattr(torch.cuda, "CUDAGraph", type("Graph", (), {"pool": lambda _: 1}))
        monkeypatch.setattr(torch.cuda, "graph", capture)


def test_every_batch_is_applied_once_and_a_live_change_is_captured_anew(monkeypatch):
    cuda = Cuda()
    cuda.install(monkeypatch)
    update = GraphedUpdate(cuda.update, quiet=lambda: cuda.log.append("quiet"))
    calls = [(float(n), -float(n), 1e-3 if n < 6 else 5e-4) for n in range(8)]
    for batch, noise, rate in calls:
        rates = RATES._replace(learning_rate=rate)
        assert update(torch.tensor([batch]), torch.tensor([noise]), rates).item() == batch
    assert cuda.applied == calls
    warm_up = ["side waits for main", "update", "main waits for side"]
    assert cuda.log == 3 * warm_up + 2 * ["quiet", "capture"]


@pytest.mark.gpu
@pytest.mark.parametrize("place", ["gpu", "pinned", "host"])
def test_on_a_gpu_graphs_give_the_same_weights(place):
    shape, weights = Shape(4, 2), []
    rows = np.random.default_rng(0).uniform(0, 1, (500, shape.width)).astype(np.float32)
    for graphed in (False, True):
        agent = Agent(shape, SacSettings(buffer_size=500, hidden=32), open_device("cuda"), place)
        agent.replay.add(rows)
        if graphed:
            agent.use_cuda_graphs(lambda: None)
        for _ in range(10):
            agent.learn(RATES)
        weights.append(agent.learner.weights())
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)
