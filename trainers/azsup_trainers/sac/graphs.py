"""An update as one CUDA graph. Its hundred kernels are so small that launching them is the cost."""

from collections.abc import Callable

import torch
from torch import Tensor

from azsup_trainers.sac.learner import Rates

Update = Callable[[Tensor, Tensor, Rates], Tensor]
_WARM_UP_UPDATES = 3


class GraphedUpdate:
    """Stands in for `update`. The tensor that it returns is overwritten by the next call.

    `quiet` must return only when no other thread is using CUDA, which would spoil the capture.
    """

    def __init__(self, update: Update, quiet: Callable[[], None]) -> None:
        self._update, self._quiet = update, quiet
        self._warm_ups_left = _WARM_UP_UPDATES
        self._captured_rates: Rates | None = None

    def __call__(self, batch: Tensor, noise: Tensor, rates: Rates) -> Tensor:
        if self._warm_ups_left:
            self._warm_ups_left -= 1
            return self._warm_up(batch, noise, rates)
        if rates != self._captured_rates:  # They are constants in the graph.
            self._capture(batch, noise, rates)
        self._batch.copy_(batch)
        self._noise.copy_(noise)
        self._graph.replay()
        return self._statistics

    def _warm_up(self, batch: Tensor, noise: Tensor, rates: Rates) -> Tensor:
        main, side = torch.cuda.current_stream(), torch.cuda.Stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            statistics = self._update(batch, noise, rates)
        main.wait_stream(side)
        return statistics.clone()

    def _capture(self, batch: Tensor, noise: Tensor, rates: Rates) -> None:
        """Records the kernels without running them."""
        self._quiet()
        self._batch, self._noise = torch.empty_like(batch), torch.empty_like(noise)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._statistics = self._update(self._batch, self._noise, rates)
        self._captured_rates = rates
