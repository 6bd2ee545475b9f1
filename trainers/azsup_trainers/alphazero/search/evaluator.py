"""Answering the search's questions with a network."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from azsup_trainers.alphazero.compiler import Array
from azsup_trainers.alphazero.network import Network, Shape, Weights, place
from azsup_trainers.alphazero.search.cuda_slot import CudaSlot
from azsup_trainers.common.device import Compute

_GAMES_FOR_TWO_SLOTS = 256


class Evaluator:
    """From rows of features to rows of answers: a logit for each edge, and then a value."""

    def __init__(self) -> None:
        self._asked: dict[int, Array] = {}

    def load(self, weights: Weights) -> None:
        raise NotImplementedError

    def __call__(self, features: Array) -> Array:
        raise NotImplementedError

    def slots(self, games: int) -> int:
        """Into how many batches to split these games, all under way at once."""
        return 1

    def submit(self, slot: int, features: Array) -> None:
        """Start on a batch. `features` must not change until it is collected."""
        self._asked[slot] = features

    def collect(self, slot: int) -> Array:
        """The answers, which are good until the slot's next `submit`."""
        return self(self._asked.pop(slot))


class NetworkEvaluator(Evaluator):
    def __init__(self, shape: Shape, compute: Compute) -> None:
        super().__init__()
        self._trainable = Network(shape)
        # Its weights are in the working precision, where autocast would convert them every call.
        self.network = place(self._trainable.for_inference(), compute.device, compute.dtype)

    def load(self, weights: Weights) -> None:
        self._trainable.load_state_dict(weights)
        # In place, so that CUDA graphs stay valid.
        self.network.load_state_dict(self._trainable.for_inference().state_dict())

    def forward(self, features: Tensor) -> Tensor:
        with torch.inference_mode():
            logits, values = self.network(features)
            return torch.cat([logits, values[:, None]], 1)

    def __call__(self, features: Array) -> Array:
        return self.forward(torch.from_numpy(features)).numpy()


class CudaEvaluator(NetworkEvaluator):
    """Two slots: half of the games are searched while the GPU works on the other half."""

    def __init__(self, shape: Shape, compute: Compute, graphs: bool) -> None:
        super().__init__(shape, compute)
        self._slots = [CudaSlot(self.forward, compute.device, graphs) for _ in range(2)]
        self._graphs = graphs

    def slots(self, games: int) -> int:
        # Without graphs, launching a second pass costs the host more than searching a few games.
        return 2 if self._graphs or games >= _GAMES_FOR_TWO_SLOTS else 1

    def submit(self, slot: int, features: Array) -> None:
        self._slots[slot].submit(features)

    def collect(self, slot: int) -> Array:
        return self._slots[slot].collect()

    def __call__(self, features: Array) -> Array:
        self.submit(0, features)
        return np.array(self.collect(0))


MakeEvaluator = Callable[[Shape, Compute], Evaluator]


def make_evaluator(shape: Shape, compute: Compute, graphs: bool = False) -> Evaluator:
    if compute.is_cuda:
        return CudaEvaluator(shape, compute, graphs)
    return NetworkEvaluator(shape, compute)
