"""Gradients on the CPU: micro-batches side by side, each on its own cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import torch
from torch import Tensor

from azsup_trainers.common.allocator import keep_freed_memory
from azsup_trainers.common.safe_points import SafePoint
from azsup_trainers.transformer.model.cpu_attention import compile_kernels
from azsup_trainers.transformer.model.cpu_ops import CpuOps
from azsup_trainers.transformer.model.ops import Ops
from azsup_trainers.transformer.train.backend import Backend

_MOST_THREADS = 4  # With more, they queue for the interpreter's lock.


class CpuBackend(Backend):
    """Sharing one small matmul among cores gains little, and sharing attention nothing."""

    def __init__(self, threads: int, head_width: int) -> None:
        keep_freed_memory()
        compile_kernels(head_width)
        self.at_once = max(n for n in range(1, _MOST_THREADS + 1) if threads % n == 0)
        self._pool = ThreadPoolExecutor(
            self.at_once, "backward", _start_thread, (threads // self.at_once,)
        )

    def ops(self, dropout: float = 0.0, seed: int | None = None) -> Ops:
        return CpuOps(dropout, seed)

    def backward(
        self,
        forwards: Sequence[Callable[[], Tensor]],
        weight: Tensor,
        into: list[Tensor],
        safe_point: SafePoint,
    ) -> list[Tensor]:
        if self.at_once == 1:
            return super().backward(forwards, weight, into, safe_point)

        def gradients(forward: Callable[[], Tensor]) -> tuple[Tensor, tuple[Tensor, ...]]:
            loss = forward()
            return loss.detach(), torch.autograd.grad(loss, into, weight)

        losses: list[Tensor] = []
        for first in range(0, len(forwards), self.at_once):
            if losses:
                safe_point()
            running = [
                self._pool.submit(gradients, each) for each in forwards[first:][: self.at_once]
            ]
            wait(running)  # If one fails, the others must let go of their memory before a retry.
            # Summed in the batches' order, not as they finish, so that a run can be repeated.
            while running:
                loss, grads = running.pop(0).result()
                losses.append(loss)
                for parameter, grad in zip(into, grads, strict=True):
                    parameter.grad = grad if parameter.grad is None else parameter.grad.add_(grad)
        return losses

    def close(self) -> None:
        self._pool.shutdown()


def _start_thread(threads: int) -> None:
    torch.get_num_threads()  # A thread's first call resets its count, so get that over with.
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
