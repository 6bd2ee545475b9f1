"""A queue with no daemon. Tickets and claims are file locks, so a dead holder frees its own."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from azsup.hardware.gpus import Gpu
from azsup.runs import locks

# A desktop's display takes up to about this much of a card that is otherwise idle.
_IDLE_BYTES = 3 << 29
_IDLE_SHARE = 0.1
_BUSY_PERCENT = 30


def is_free(gpu: Gpu) -> bool:
    """Whether no process, of any user, fills it. What NVML cannot tell is not held against it."""
    filled = (gpu.used_bytes or 0) > max(_IDLE_BYTES, _IDLE_SHARE * (gpu.total_bytes or 0))
    return not filled and not (gpu.processes and (gpu.util_percent or 0) > _BUSY_PERCENT)


class Line:
    """One run's place in the line for a kind of resource: `gpu` or `cpu`."""

    def __init__(self, kind: str, joined: float, run_dir: Path) -> None:
        self._runs_dir, name = run_dir.parent, run_dir.name
        self._folder = self._runs_dir.with_name("queue") / os.uname().nodename / kind
        self._ticket = self._folder / f"ticket-{joined:020.6f}-{name}"
        self._ticket_lock: int | None = None
        self.claims: dict[str, int] = {}  # The descriptors that hold them.

    def join(self) -> None:
        if self._ticket_lock is None:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Locked before it can be seen, or another run would clear it away as a dead one.
            draft = self._folder / f"new-{os.getpid()}"
            self._ticket_lock = locks.acquire(draft)
            draft.rename(self._ticket)

    def ahead(self, enough: int) -> int:
        """How many wait before this one, counted up to `enough`."""
        count = 0
        earlier = (n for n in os.listdir(self._folder) if "ticket-" < n < self._ticket.name)
        for name in earlier:
            count += self._is_alive(self._folder / name)
            if count == enough:
                break
        return count

    def _is_alive(self, ticket: Path) -> bool:
        # A dead ticket is left for its run's next keeper to take up, unless the run is gone.
        if locks.is_held(ticket):
            return True
        if not (self._runs_dir / ticket.name.split("-", 2)[2]).exists():
            ticket.unlink(missing_ok=True)
        return False

    def claim(self, candidates: Iterable[str], count: int) -> bool:
        """Take `count` of the candidates, or none. Only the head of the line may try."""
        for name in candidates:
            if len(self.claims) < count:
                lock = locks.acquire(self._folder / f"claim-{name.replace('/', '-')}", patience_s=0)
                if lock is not None:
                    self.claims[name] = lock
        if len(self.claims) < count:
            self.release()
        return bool(self.claims)

    def release(self) -> None:
        """A shim that has inherited the claims still holds them."""
        for lock in self.claims.values():
            os.close(lock)
        self.claims = {}

    def leave(self) -> None:
        if self._ticket_lock is not None:
            with contextlib.suppress(OSError):
                self._ticket.unlink()
            os.close(self._ticket_lock)
            self._ticket_lock = None


def preferring(wanted: Sequence[str], candidates: Iterable[str]) -> list[str]:
    return sorted(candidates, key=lambda name: name not in wanted)
