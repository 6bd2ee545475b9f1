"""A whole update as one CUDA graph, in place of some 450 launches."""

from functools import partial

import torch
from torch import Tensor

from azsup_trainers.alphazero.settings import AlphaZeroSettings
from azsup_trainers.alphazero.train.learner import Learner, Rates
from azsup_trainers.alphazero.train.replay import Batch
from azsup_trainers.common.graphs import Graphs


def constants(settings: AlphaZeroSettings) -> tuple[float, ...]:
    """The live settings that a graph holds fixed."""
    return settings.batch_size, settings.weight_decay, settings.grad_clip, settings.muon_rate > 0


class GraphedUpdate:
    """Make it after an eager update with these settings, which creates the optimisers' state."""

    def __init__(
        self, graphs: Graphs, learner: Learner, settings: AlphaZeroSettings, like: Batch
    ) -> None:
        self.constants, self._learner = constants(settings), learner
        self._batch = [torch.from_numpy(array).to(learner.device) for array in like]
        self._rates = adam, muon = [torch.zeros((), device=learner.device) for _ in range(2)]
        work = partial(_update, learner, self._batch, Rates(adam, muon), settings)
        self._graphed = graphs.wrap(work, learner.changing_tensors)
        self._previous = torch.cuda.Event()

    def __call__(self, batch: Batch, rates: Rates) -> Tensor:
        """The losses, which must be used before the next call of any graph."""
        for tensor, array in zip(self._batch, batch, strict=True):
            tensor.copy_(torch.from_numpy(array).pin_memory(), non_blocking=True)
        for tensor, rate in zip(self._rates, rates, strict=True):
            tensor.fill_(rate)
        losses = self._graphed()
        self._learner.steps += 1
        # The host stays only one update ahead. A long queue would delay a pause or a stop.
        self._previous.synchronize()
        self._previous.record()
        return losses


def _update(
    learner: Learner, batch: list[Tensor], rates: Rates, settings: AlphaZeroSettings
) -> Tensor:
    losses = learner.backward(batch, len(batch[0]), lambda: None)
    learner.apply_gradients(rates, settings)
    return losses
