"""An update as one CUDA graph. Its hundred kernels are so small that launching them is the cost."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from azsup_trainers.common.graphs import WARM_UP_PASSES, Capturer
from azsup_trainers.sac.learner import Rates

Update = Callable[[Tensor, Tensor, Rates], Tensor]


class GraphedUpdate:
    """Stands in for `update`. The tensor that it returns is overwritten by the next call.

    `quiet` must return only when no other thread is using CUDA, which would spoil the capture.
    """

    def __init__(self, update: Update, quiet: Callable[[], None]) -> None:
        self._update, self._quiet = update, quiet
        self._capturer, self._warm_ups_left = Capturer(), WARM_UP_PASSES
        self._captured_rates: Rates | None = None

    def __call__(self, batch: Tensor, noise: Tensor, rates: Rates) -> Tensor:
        if self._warm_ups_left:
            self._warm_ups_left -= 1
            return self._capturer.warm_up(partial(self._update, batch, noise, rates)).clone()
        if rates != self._captured_rates:  # They are constants in the graph.
            self._capture(batch, noise, rates)
        self._batch.copy_(batch)
        self._noise.copy_(noise)
        self._graph.replay()
        return self._statistics

    def _capture(self, batch: Tensor, noise: Tensor, rates: Rates) -> None:
        self._quiet()
        self._batch, self._noise = torch.empty_like(batch), torch.empty_like(noise)
        update = partial(self._update, self._batch, self._noise, rates)
        self._graph, self._statistics = self._capturer.capture(update)
        self._captured_rates = rates
