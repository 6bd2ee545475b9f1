"""Holds on to a DataLoader's latest batches, so that the one behind a fault can be kept."""

from __future__ import annotations

import collections
import os
from typing import Any

from .. import position, steps
from . import RESCUE_DIR, files, objects

_MOST_HELD = 64  # Each may hold file descriptors of shared memory.
_MOST_BYTES = 256 << 20
_FILES_KEPT = 10


class Batches:
    def __init__(self) -> None:
        self._held: collections.deque[tuple[int, int, Any]] = collections.deque()
        self._bytes = 0

    def hold(self, batch: Any) -> None:
        size = sum(each.numel() * each.element_size() for each in files.tensors_in(batch))
        self._held.append((steps.number + 1, size, batch))
        self._bytes += size
        while len(self._held) > _MOST_HELD or (self._bytes > _MOST_BYTES and len(self._held) > 2):
            self._bytes -= self._held.popleft()[1]

    def release_before(self, step: int) -> None:
        while self._held and self._held[0][0] < step:
            self._bytes -= self._held.popleft()[1]

    def keep(self, first: int, last: int) -> str | None:
        """Write those of these steps to a file, and return its name.

        The step before is included, since Lightning and Accelerate fetch a batch ahead.
        """
        chosen = [(step, batch) for step, _, batch in self._held if first - 1 <= step <= last]
        if not chosen:
            return None
        path = objects.run_path(RESCUE_DIR, f"batches-{position.attempt()}-step-{last}.pt")
        content = {
            "version": 1,
            "step": last,
            "fetched_in_step": [step for step, _ in chosen],
            "batches": [batch for _, batch in chosen],
        }
        try:
            files.write(path, content, _FILES_KEPT)
        except (OSError, files.Skipped):
            return None
        return os.path.basename(path)
