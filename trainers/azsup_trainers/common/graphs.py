"""Capturing CUDA graphs."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_PASSES = 3


class Capturer:
    """Its graphs share their memory, or each would keep a whole pass's activations for good.

    So replay them on one stream, and use or copy a graph's result before replaying another.
    """

    def __init__(self) -> None:
        # One for all, since cuBLAS keeps a workspace for every stream that it has run on.
        self._side = torch.cuda.Stream()
        self._first: torch.cuda.CUDAGraph | None = None

    def warm_up(self, work: Callable[[], Tensor]) -> Tensor:
        """Really do `work`. A capture must follow `WARM_UP_PASSES` of these."""
        main = torch.cuda.current_stream()
        self._side.wait_stream(main)
        with torch.cuda.stream(self._side):
            result = work()
        main.wait_stream(self._side)
        return result

    def capture(self, work: Callable[[], Tensor]) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        """Record `work` without running it. No other thread may use CUDA meanwhile."""
        graph, pool = torch.cuda.CUDAGraph(), None if self._first is None else self._first.pool()
        with torch.cuda.graph(graph, pool=pool, stream=self._side):
            result = work()
        if self._first is None:
            self._first = graph
        return graph, result
