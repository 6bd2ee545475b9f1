"""One batch at a time to the GPU and back, while the host does something else."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from azsup_trainers.alphazero.compiler import Array
from azsup_trainers.common.graphs import WARM_UP_PASSES, Capturer

_SMALLEST_BATCH = 8


def padded_size(count: int) -> int:
    """8, 12, 16, 24, 32, 48...: few shapes for cuDNN to tune and for graphs to capture."""
    power = max(_SMALLEST_BATCH, 1 << (count - 1).bit_length())
    return power * 3 // 4 if power > _SMALLEST_BATCH and count <= power * 3 // 4 else power


@dataclass
class _Buffers:
    """For one batch size. Their addresses never change, as a graph requires."""

    pinned_features: Tensor
    features: Tensor
    answers: Tensor
    pinned_answers: Tensor
    graph: torch.cuda.CUDAGraph | None


class CudaSlot:
    """All on the current stream: the copies are small, and it is the host that must not wait."""

    def __init__(
        self, forward: Callable[[Tensor], Tensor], device: torch.device, graphs: bool
    ) -> None:
        self._forward, self._device = forward, device
        self._capturer = Capturer() if graphs else None
        self._buffers: dict[int, _Buffers] = {}
        self._done = torch.cuda.Event()
        self._count = 0

    def submit(self, features: Array) -> None:
        self._done.synchronize()  # In case the last batch was abandoned with its copy under way.
        self._count, size = len(features), padded_size(len(features))
        if size not in self._buffers:
            self._buffers[size] = self._prepare(size, features.shape[1])
        buffers = self._buffers[size]
        buffers.pinned_features.numpy()[: self._count] = features
        buffers.features.copy_(buffers.pinned_features, non_blocking=True)
        if buffers.graph:
            buffers.graph.replay()
        else:
            buffers.answers = self._forward(buffers.features)
        buffers.pinned_answers.copy_(buffers.answers, non_blocking=True)
        self._done.record()

    def collect(self) -> Array:
        self._done.synchronize()
        return self._buffers[padded_size(self._count)].pinned_answers.numpy()[: self._count]

    def _prepare(self, size: int, width: int) -> _Buffers:
        # Zeros, since the padding's kinds are used as indices too.
        pinned = torch.zeros(size, width, dtype=torch.uint8).pin_memory()
        features = torch.zeros(size, width, dtype=torch.uint8, device=self._device)
        forward, graph = partial(self._forward, features), None
        if self._capturer:
            for _ in range(WARM_UP_PASSES):
                self._capturer.warm_up(forward)
            graph, answers = self._capturer.capture(forward)
        else:
            answers = forward()
        return _Buffers(pinned, features, answers, torch.empty(answers.shape).pin_memory(), graph)
