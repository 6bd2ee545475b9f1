"""The replay buffer: a preallocated ring of transitions, on the GPU or the host."""

import threading
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from azsup.trainer import Job, TrainerError, UserError, read_hardware
from azsup_trainers.common.device import Compute
from azsup_trainers.sac.settings import SacSettings
from azsup_trainers.sac.task import Floats, Shape

Place = Literal["gpu", "pinned", "host"]
_CHUNK_BYTES = 1 << 20
_GPU_SHARE = 0.5  # Of the free memory, the most that `replay=auto` takes.


class Snapshot:
    """A ring's rows as they were at one moment, oldest first, copied while training goes on.

    A background thread copies it chunk by chunk. The ring overwrites its oldest rows first, so
    `keep` only has to see that the copy is ahead of it.
    """

    def __init__(self, rows: Tensor, size: int, head: int) -> None:
        self._rows, self._oldest = rows, (head - size) % len(rows)
        self._copy = np.empty((size, rows.shape[1]), np.float32)
        self._chunk = max(1, _CHUNK_BYTES // (4 * rows.shape[1]))
        self._copied = 0
        self._overwritten = size - len(rows)  # Negative while the ring has empty rows left.
        self._lock = threading.Lock()

    @property
    def done(self) -> bool:
        return self._copied == len(self._copy)

    def keep(self, count: int) -> None:
        """Call before `count` rows are added to the ring."""
        self._overwritten += count
        self._copy_to(self._overwritten)

    def finish(self) -> Floats:
        self._copy_to(len(self._copy))
        return self._copy

    def _copy_to(self, end: int) -> None:
        while self._copied < end and not self.done:
            with self._lock:
                start = (self._oldest + self._copied) % len(self._rows)
                count = min(self._chunk, len(self._copy) - self._copied, len(self._rows) - start)
                chunk = torch.from_numpy(self._copy[self._copied : self._copied + count])
                chunk.copy_(self._rows[start : start + count])
                self._copied += count


class Replay:
    """`pinned` keeps the ring on the host, and gathers each batch into pinned memory, from which
    it is copied without blocking. Pinning the ring too would lock gigabytes for nothing.
    """

    def __init__(self, capacity: int, width: int, device: torch.device, place: Place) -> None:
        self._device, self._place = device, place
        self._rows = torch.empty(capacity, width, device=device if place == "gpu" else "cpu")
        self._size = self._head = 0
        self._snapshot: Snapshot | None = None

    def __len__(self) -> int:
        return self._size

    def add(self, rows: Floats) -> None:
        capacity = len(self._rows)
        new = torch.from_numpy(rows[-capacity:])
        if self._snapshot is not None:
            self._snapshot.keep(len(new))
            if self._snapshot.done:
                self._snapshot = None
        fits = min(len(new), capacity - self._head)
        # From memory that is not pinned, a copy has taken its data by the time it returns.
        self._rows[self._head : self._head + fits].copy_(new[:fits], non_blocking=True)
        if fits < len(new):
            self._rows[: len(new) - fits] = new[fits:]
        self._head = (self._head + len(new)) % capacity
        self._size = min(self._size + len(new), capacity)

    def sample(
        self,
        count: int,
        generator: torch.Generator,
        rng: np.random.Generator,
        out: Tensor | None = None,
    ) -> Tensor:
        """Rows on the training device. `generator` is that device's, and `rng` the host's."""
        if self._place == "gpu":
            chosen = torch.randint(self._size, (count,), generator=generator, device=self._device)
            return torch.index_select(self._rows, 0, chosen, out=out)
        pinned = self._place == "pinned"
        # A fresh tensor each time: torch's host allocator holds it until its copy is done.
        batch = torch.empty(count, self._rows.shape[1], pin_memory=pinned)
        chosen = torch.from_numpy(rng.integers(self._size, size=count))
        torch.index_select(self._rows, 0, chosen, out=batch)
        if out is not None:
            return out.copy_(batch, non_blocking=pinned)
        return batch.to(self._device, non_blocking=pinned)

    def snapshot(self) -> Snapshot:
        """Returns at once. Finish one before taking the next."""
        self._snapshot = Snapshot(self._rows, self._size, self._head)
        return self._snapshot


def place_replay(job: Job[SacSettings], shape: Shape, compute: Compute) -> Place:
    """Where the replay buffer goes. Refuses one that cannot fit, before it has taken hours to."""
    settings = job.settings
    needed = 4 * shape.width * settings.buffer_size
    size = f"buffer_size={settings.buffer_size:,} takes {needed / 2**30:.2f} GiB"
    place: Place = "host"
    if compute.is_cuda:
        free = torch.cuda.mem_get_info(compute.device)[0]
        facts = f"{size}, and {free / 2**30:.1f} GiB of GPU memory is free"
        if settings.replay == "auto":
            place = "gpu" if needed <= _GPU_SHARE * free else "pinned"
            job.adjusted("replay", place, f"was auto; {facts}")
        elif (place := settings.replay) == "gpu" and needed > free:
            raise TrainerError("gpu_oom", facts, "Lower buffer_size, or set replay=auto")
    # The launch has checked too, unless the environment is the user's own.
    free_on_host = read_hardware().free_memory_bytes
    if place != "gpu" and free_on_host is not None and needed > free_on_host:
        raise UserError(f"{size}, and {free_on_host / 2**30:.1f} GiB is free. Lower buffer_size")
    return place
