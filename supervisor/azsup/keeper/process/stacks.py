"""Saving where each Python process of an attempt is."""

import contextlib
import os
import signal
import time
from collections.abc import Sequence
from pathlib import Path

from azsup.hardware import processes
from azsup.hardware.processes import Process
from azsup.runs import files
from azsup.runs.text import inert

_PATIENCE_S = 0.5
_TOTAL_PATIENCE_S = 5.0


def save_stacks(tree: Sequence[Process], path: Path) -> list[str]:
    """Have the processes append their stacks to `path`, in turn. Returns the lines that matter."""
    start, give_up_at = files.size(path), time.monotonic() + _TOTAL_PATIENCE_S
    for process in tree:
        # Only a process that ran our sitecustomize has the file open.
        if os.path.realpath(path) not in processes.open_files(process.pid):
            continue
        command = inert(processes.label(process))
        with contextlib.suppress(OSError), path.open("a") as file:
            file.write(f"\n== {time.strftime('%F %T')}, pid {process.pid}: {command}\n")
        before = files.size(path)
        processes.send(process.identity, signal.SIGURG)
        _wait_for_dump(path, before, min(give_up_at, time.monotonic() + _PATIENCE_S))
    if files.size(path) == start:
        return []
    with path.open("rb") as saved:
        saved.seek(start)
        return [*_main_threads(saved.read(1 << 18).decode(errors="replace")), f"all stacks: {path}"]


def _wait_for_dump(path: Path, before: int, give_up_at: float) -> None:
    last = before
    while time.monotonic() < give_up_at:
        time.sleep(0.02)
        if (size := files.size(path)) == last != before:
            return
        last = size


def _main_threads(dumps: str) -> list[str]:
    """The innermost frames of the first few processes' main threads, which are dumped last."""
    lines = []
    for dump in dumps.split("\n== ")[1:4]:
        header, _, body = dump.partition("\n")
        frames = body.rpartition("(most recent call first):\n")[2].splitlines()[:3]
        lines += [header.partition(", ")[2], *map(inert, frames or ["  did not answer"])]
    return lines
