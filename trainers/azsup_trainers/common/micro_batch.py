"""Out of memory in a training step: do the same batch again, in smaller pieces."""

import gc
import re
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from azsup.trainer import Job

T = TypeVar("T")
_MOST_HALVINGS = 6
# Only torch's own GPU allocator raises OutOfMemoryError. The libraries allocate for themselves.
_REFUSALS = re.compile(
    r"DefaultCPUAllocator|(CUDA|HIP) error: out of memory"
    r"|_STATUS_(ALLOC|INTERNAL_ERROR_DEVICE_ALLOCATION)_FAILED"
)


def is_out_of_memory(error: BaseException) -> bool:
    refused = isinstance(error, RuntimeError) and bool(_REFUSALS.search(str(error)))
    return refused or isinstance(error, torch.OutOfMemoryError | MemoryError)


def _is_capturing() -> bool:
    """Half a pass would stay in the graph."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


class MicroBatch:
    """The size of the pieces that a batch is cut into. `key` is its `lowerable` setting."""

    def __init__(self, job: Job[Any], key: str, size: int) -> None:
        self._job, self._key, self.size = job, key, size
        self._halvings = 0

    def run(self, accumulate: Callable[[int], T]) -> T:
        """`accumulate(size)` clears the gradients and sums them over pieces of that size.

        Keep the optimiser's step outside: one that fails halfway cannot be redone.
        """
        while True:
            try:
                return accumulate(self.size)
            except (RuntimeError, MemoryError) as error:
                spent = self.size == 1 or self._halvings == _MOST_HALVINGS
                if spent or not is_out_of_memory(error) or _is_capturing():
                    raise
            # Only here, past the except block, has the traceback let go of the tensors.
            gc.collect()
            if torch.cuda.is_initialized():
                torch.cuda.empty_cache()
            before, self.size = self.size, (self.size + 1) // 2
            self._halvings += 1
            reason = f"out of memory at {before}; gradients accumulate, so the batch is the same"
            self._job.adjusted(self._key, self.size, reason)
