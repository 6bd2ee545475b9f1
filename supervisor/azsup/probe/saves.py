"""Noticing the checkpoints that a script writes. They are only ever listed."""

from __future__ import annotations

import os
import sys
import threading
from typing import Any, Callable

from ..client import link
from . import hooks, position, process


class _Saving(threading.local):
    depth = 0
    step: int | None = None
    activity: str | None = None


_saving = _Saving()


def watch(owner: Any, name: str, target: Callable[..., Any], every_rank: bool = False) -> None:
    """`target` gets a saving function's arguments, and returns its path or its open file.

    Of functions that call each other the outermost counts, so a framework's folder is one
    checkpoint. With `every_rank` they all call it, and rank 0 reports for them.
    """

    def saved(_: object, *args: Any, **kwargs: Any) -> None:
        if _saving.depth == 1 and not process.is_worker() and not (every_rank and link.rank()):
            _report(target(*args, **kwargs))

    hooks.wrap(owner, name, before=_enter, after=saved, always=_leave)


def _enter(*args: Any, **kwargs: Any) -> None:
    _saving.depth += 1
    if _saving.depth == 1:
        _saving.step, _saving.activity = position.step, _switch("saving")


def _leave() -> None:
    _saving.depth -= 1
    if _saving.depth == 0:
        _switch(_saving.activity)


def _switch(activity: str | None) -> str | None:
    timing = sys.modules.get(f"{__package__}.timing")  # There is none without torch.
    return timing.switch(activity) if timing else None


def _report(target: Any) -> None:
    if not isinstance(target, (str, bytes, os.PathLike)):
        file, target = target, getattr(target, "name", None)
        if not isinstance(target, (str, bytes, os.PathLike)):
            return  # A buffer in memory.
        if not getattr(file, "closed", True):
            file.flush()
    path = os.path.abspath(os.fsdecode(target))
    # What goes into the run's own folder is reported by whoever puts it there.
    if link.current is None or path.startswith(os.path.join(link.current.run_dir, "")):
        return
    is_file = os.path.isfile(path)
    if is_file or os.path.isdir(path):
        found = os.stat(path)
        modified_ns = found.st_mtime_ns if is_file else None
        link.report(
            "script_checkpoint",
            path=path,
            step=_saving.step,
            inode=found.st_ino,
            modified_ns=modified_ns,
        )
