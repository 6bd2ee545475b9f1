"""Where each of several ranks spends its time, and where it is now. `runs/ranks.py` reads it.

A thread looks at the main thread's frames at random moments. Ranks wait for the slowest, so their
steps are all as long: it is known by waiting least. A script with one rank gets no thread.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import sys
import threading
import time
from collections import Counter
from typing import Any

from ..client import link
from . import frames, hooks, position, steps

_MEAN_INTERVAL_S = 0.04
_WRITE_INTERVAL_S = 1.0
_MOST_SAMPLES = 15_000  # Then all counts are halved, so that the last ten minutes weigh most.
_MOST_LINES = 20
_MOST_FRAMES = 100


def attach(c10d: Any) -> None:
    def start(*_: object, **__: object) -> None:
        if c10d.get_world_size() > 1 and not _Sampler.started:
            _Sampler(c10d).start()

    hooks.wrap(c10d, "init_process_group", after=start)


class _Sampler:
    started = False

    def __init__(self, c10d: Any) -> None:
        self._c10d, self._rank, self._pid = c10d, int(c10d.get_rank()), os.getpid()
        self._watched = threading.get_ident()
        self._done = threading.Event()
        self._thread = threading.Thread(target=hooks.guarded(self._run), name="azsup", daemon=True)
        self._lines: Counter[frames.Frame | None] = Counter()  # None: waiting for the others.
        self._stack: list[frames.Frame] = []
        self._collectives: int | None = None
        self._training = False

    def start(self) -> None:
        _Sampler.started = True
        self._thread.start()
        hooks.at_exit(self._stop)

    def _stop(self) -> None:
        self._done.set()
        self._thread.join(1)

    def _run(self) -> None:
        rng, due_at = random.Random(), 0.0  # Its own, so the script's stream is as it was.
        while not self._done.wait(rng.uniform(0, 2 * _MEAN_INTERVAL_S)):
            self._sample()
            if time.monotonic() >= due_at:
                due_at = time.monotonic() + _WRITE_INTERVAL_S
                self._write()
        self._write()

    def _sample(self) -> None:
        frame = sys._current_frames().get(self._watched)
        stack: list[frames.Frame] = []
        while frame is not None and len(stack) < _MOST_FRAMES:
            stack.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
            frame = frame.f_back
        self._stack = stack
        if steps.number and not self._training:
            self._training = True
            self._lines.clear()  # In start-up, ranks often wait while one prepares the data.
        if stack:
            self._lines[None if frames.is_waiting(stack) else frames.own_frame(stack)] += 1

    def _write(self) -> None:
        if link.current is None:
            return
        if sum(self._lines.values()) > _MOST_SAMPLES:
            self._lines = +Counter({line: count // 2 for line, count in self._lines.items()})
        lines = [(line, n) for line, n in self._lines.most_common(_MOST_LINES) if line]
        record = {
            "version": 1,
            "rank": self._rank,
            "pid": self._pid,
            "host": os.uname().nodename,
            "samples": sum(self._lines.values()),
            "waiting": self._lines[None],
            "lines": {frames.describe(line): count for line, count in lines},
            "collectives": self._count_collectives(),
            "stack": [dict(zip(("file", "line", "function"), each)) for each in self._stack],
            "exited": self._done.is_set(),
        }
        name = f"rank.{position.attempt()}.{self._rank}.json"
        path = os.path.join(link.current.run_dir, link.REPORTS_DIR, name)
        try:
            with open(f"{path}.partial", "w") as file:
                file.write(json.dumps(record))
            os.replace(f"{path}.partial", path)
        except OSError:
            pass  # A full disk may have room again later.

    def _count_collectives(self) -> int | None:
        """How many this rank has begun. The call is private, and some backends lack it."""
        with contextlib.suppress(AttributeError, RuntimeError):
            self._collectives = int(self._c10d.GroupMember.WORLD._get_sequence_number_for_group())
        return self._collectives
