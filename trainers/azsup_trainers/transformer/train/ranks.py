"""The processes of a data-parallel run, as torchrun starts them. Alone, each call does nothing."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor

from azsup import Stopped
from azsup.trainer import Job
from azsup_trainers.common.safe_points import SafePoint
from azsup_trainers.transformer.settings import TransformerSettings

T = TypeVar("T")

_POLL_S = 0.02
# Hangs are the keeper's to find: unlike these clocks, its own stand still during a pause.
_TIMEOUT = timedelta(days=7)


@dataclass(frozen=True)
class Ranks:
    """Rank 0 leads: it decides, validates, saves and reports."""

    rank: int = 0
    count: int = 1
    local_rank: int = 0
    local_count: int = 1

    @classmethod
    def from_environment(cls) -> "Ranks":
        count = int(os.environ.get("WORLD_SIZE") or 1)
        if count == 1 or not os.environ.get("RANK"):  # Jobs export WORLD_SIZE for later commands.
            return cls()
        local = int(os.environ.get("LOCAL_RANK", 0)), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return cls(int(os.environ["RANK"]), count, *local)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @contextlib.contextmanager
    def joined(self, device: torch.device) -> Iterator[None]:
        if self.count > 1:
            # Decisions go over gloo even on GPUs, so that they never wait for the device.
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            dist.init_process_group(backend, timeout=_TIMEOUT)
        try:
            yield
        except Stopped:
            self._leave()
            raise
        self._leave()

    def _leave(self) -> None:
        """Not after an error, when the others may be in a collective that will never end."""
        if self.count > 1:
            dist.destroy_process_group()

    def add_up(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its sum over the ranks, in one message."""
        if self.count > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            dist.all_reduce(flat)
            parts = flat.split([tensor.numel() for tensor in tensors])
            torch._foreach_copy_(
                tensors, [p.view_as(t) for p, t in zip(parts, tensors, strict=True)]
            )

    def share(self, value: T) -> T:
        """The leader's value."""
        box = [value]
        if self.count > 1:
            dist.broadcast_object_list(box, 0, device=torch.device("cpu"))
        return box[0]

    def safe_point(self, job: Job[Any], save: Callable[[], None]) -> None:
        """All ranks must come here together. Only the leader saves, and the others wait for it."""
        if self.count == 1:
            return job.safe_point(save)

        def save_once() -> None:
            if self.leads:
                save()
            self.share(None)

        return job.safe_point(save_once, agree=_maximum)

    def on_leader(self, work: Callable[[SafePoint], object], safe_point: SafePoint) -> None:
        """The leader does `work`, and at each of its safe points all come to `safe_point`."""

        def together() -> None:
            self.share(True)
            safe_point()

        if self.leads:
            work(together)
            self.share(False)
        else:
            while self.share(False):
                safe_point()

    def one_a_node_first(self, work: Callable[[], T], waiting: SafePoint) -> T:
        """For filling a cache. `waiting` must not need the other ranks."""
        done = [work()] if self.local_rank == 0 else []
        self._meet(waiting)
        done = done or [work()]
        self._meet(waiting)
        return done[0]

    def _meet(self, waiting: SafePoint) -> None:
        if self.count > 1:
            meeting = cast(dist.Work, dist.all_reduce(torch.zeros(1), async_op=True))
            while not meeting.is_completed():
                waiting()
                time.sleep(_POLL_S)
            meeting.wait()


def _maximum(value: int) -> int:
    tensor = torch.tensor(value)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return int(tensor)


class FollowerJob(Job[TransformerSettings]):
    """The job of a rank that does not lead. It keeps quiet, or all would be said once a rank."""

    def __init__(self, job: Job[TransformerSettings]) -> None:
        super().__init__(job.settings, job.checkpoint_dir, job.start_from)
        self._job = job

    def safe_point(
        self, save: Callable[[], object] | None = None, *, agree: Callable[[int], int] | None = None
    ) -> None:
        self._job.safe_point(save, agree=agree)

    def note(self, text: str) -> None:
        pass
