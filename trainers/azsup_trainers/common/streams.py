"""Moving batches to the device and results back: all the streams, events and pinning."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


@dataclass
class Waits:
    """The times that the host stood still."""

    count: int = 0
    total_s: float = 0.0
    longest_s: float = 0.0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.total_s += seconds
        self.longest_s = max(self.longest_s, seconds)

    @property
    def mean_s(self) -> float | None:
        return self.total_s / self.count if self.count else None


class Streams:
    """Copies run on a stream of their own, and all compute on the current one.

    There is no third stream: a backward op runs on its forward op's, whatever is asked. On the
    CPU, tensors pass straight through. `cuda` is there for tests, which cannot create a stream.
    """

    def __init__(
        self,
        device: torch.device,
        *,
        pin: bool = True,
        overlap: bool = True,
        cuda: Any = torch.cuda,
    ) -> None:
        self._device, self._cuda = device, cuda
        self._pin = pin and device.type == "cuda"
        self._transfer = cuda.Stream(device) if overlap and device.type == "cuda" else None

    def pin(self, tensor: Tensor) -> Tensor:
        """Ready a tensor for `upload`. It copies, so call it in the loader's thread."""
        if not self._pin:
            return tensor
        # A new thread's device is card 0, where pinning would open a second context.
        with self._cuda.device(self._device):
            # Fresh each time: torch's host allocator reuses a buffer once its copy is done.
            return tensor.pin_memory()

    def upload(self, items: Iterable[tuple[T, Tensor]]) -> Iterator[tuple[T, Tensor]]:
        """Each item with its tensor on the device. The next is on its way while one is used."""
        if self._transfer is None:
            for label, tensor in items:
                yield label, tensor.to(self._device, non_blocking=self._pin)
            return
        on_its_way = None
        for label, tensor in items:
            arriving, on_its_way = on_its_way, (label, *self._send(tensor))
            if arriving is not None:
                yield self._receive(*arriving)
        if on_its_way is not None:
            yield self._receive(*on_its_way)

    def read(self, tensor: Tensor, waits: Waits) -> list[float]:
        """A vector's values. This waits for all the compute before it, and counts that wait."""
        started = time.perf_counter()
        values = tensor.tolist()
        waits.add(time.perf_counter() - started)
        return values

    def _send(self, tensor: Tensor) -> tuple[Tensor, Any]:
        with self._cuda.stream(self._transfer):
            copy = tensor.to(self._device, non_blocking=True)
            copied = self._cuda.Event()
            copied.record(self._transfer)
        return copy, copied

    def _receive(self, label: T, copy: Tensor, copied: Any) -> tuple[T, Tensor]:
        compute = self._cuda.current_stream(self._device)
        if not copied.query():
            compute.wait_event(copied)  # The stream waits; the host does not.
        # Or the allocator could give this memory to the next copy while compute still reads it.
        copy.record_stream(compute)
        return label, copy
