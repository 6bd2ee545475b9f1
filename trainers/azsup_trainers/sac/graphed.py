"""Updating and acting as CUDA graphs. Their kernels are so small that launching is the cost."""

from functools import partial

import torch
from torch import Tensor

from azsup_trainers.common.graphs import Graphed, Graphs
from azsup_trainers.sac.learner import STATISTICS, Learner, Rates
from azsup_trainers.sac.policy import Actor
from azsup_trainers.sac.task import Floats


class GraphedUpdate:
    """Fill `batch` and `noise`, and call it. The next call overwrites what it returns."""

    def __init__(self, graphs: Graphs, learner: Learner, batch_size: int) -> None:
        self._graphs, self._learner = graphs, learner
        like, shape = learner.log_temperature, learner.shape
        self.batch = like.new_empty(batch_size, shape.width)
        self.noise = like.new_empty(2, batch_size, shape.actions)
        # Not in the graphs' pool, where the policy's graph could overwrite it before it is logged.
        self._statistics = like.new_empty(len(STATISTICS))
        self._graphed: Graphed | None = None
        self._constants: tuple[Rates, int] | None = None

    def __call__(self, rates: Rates) -> Tensor:
        learner, constants = self._learner, (rates, self._learner.piece)
        if self._graphed is None or constants != self._constants:
            # The old graph goes here, before the next is captured: they share cuBLAS's workspace.
            work = partial(_update, learner, self.batch, self.noise, rates, self._statistics)
            self._graphed, self._constants = self._graphs.wrap(work, learner.changing), constants
        return self._graphed()


def _update(learner: Learner, batch: Tensor, noise: Tensor, rates: Rates, out: Tensor) -> Tensor:
    return out.copy_(learner.update(batch, noise, rates))


class GraphedPolicy:
    """`Actor.act` with a generator, for one number of observations."""

    def __init__(self, graphs: Graphs, actor: Actor, count: int) -> None:
        like, sizes = actor.network.flat, actor.network.sizes
        self._observations = like.new_empty(count, sizes[0])
        self._noise = like.new_empty(count, sizes[-1] // 2)
        self._graphed = graphs.wrap(partial(actor.actions, self._observations, self._noise))

    @torch.inference_mode()
    def __call__(self, observations: Floats, generator: torch.Generator) -> Floats:
        self._observations.copy_(torch.from_numpy(observations), non_blocking=True)
        self._noise.normal_(generator=generator)
        return self._graphed().cpu().numpy()
