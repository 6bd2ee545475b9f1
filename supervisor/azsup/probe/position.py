"""Where training has got to, in a small file that each step overwrites.

So the keeper knows the exact step of a process that hangs or is killed, and nothing grows.
`runs/position.py` reads it.
"""

from __future__ import annotations

import os
import time
from typing import Callable

from ..client import link

_WIDTH = 160
_LIFE_INTERVAL_S = 0.2

step: int | None = None  # In the framework's own count, if one leads.
total: int | None = None
_led = False
_counter: Callable[[], int] | None = None


class _File:
    descriptor: int | None = None
    pid = 0
    writes = 0
    written_at = 0.0


def attempt() -> int:
    return int(os.environ.get(link.ATTEMPT_VARIABLE, "0").partition("-")[0])


def lead(first: int, last: float | None, counter: Callable[[], int] | None = None) -> None:
    """A framework starts to train. It gives a `counter` if it counts something but updates."""
    global total, _led, _counter
    total = int(last) if last and 0 < last < float("inf") else None
    _led, _counter = True, counter
    advance(first)


def advance(number: int) -> None:
    global step
    if step is None:
        _close()  # By now its rank is known for certain.
    step = int(_counter() if _counter else number)
    _write()


def show_life() -> None:
    """Work goes on, though not a step: evaluation, say."""
    if time.monotonic() - _File.written_at > _LIFE_INTERVAL_S:
        if step is None:
            _write()
        else:
            advance(step)


def _write() -> None:
    if link.current is None:
        return
    _File.writes, _File.written_at = _File.writes + 1, time.monotonic()
    try:
        if _File.descriptor is None:
            name = f"position.{attempt()}.{link.rank()}.{os.uname().nodename}.json"
            path = os.path.join(link.current.run_dir, link.REPORTS_DIR, name)
            _File.descriptor, _File.pid = (
                os.open(path, os.O_WRONLY | os.O_CREAT, 0o600),
                os.getpid(),
            )
        text = (
            f'{{"pid":{_File.pid},"writes":{_File.writes},"step":{"null" if step is None else step}'
            f',"total":{total or "null"},"from_framework":{"true" if _led else "false"}}}'
        )
        os.pwrite(_File.descriptor, text.ljust(_WIDTH).encode(), 0)
    except OSError:
        pass  # A full disk may have room again later.


def _close() -> None:
    descriptor, _File.descriptor = _File.descriptor, None
    if descriptor is not None:
        os.close(descriptor)


os.register_at_fork(after_in_child=_close)
