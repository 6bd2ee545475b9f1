"""Asking each Python process of an attempt where it is."""

import contextlib
import os
import re
import signal
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from azsup.hardware import processes
from azsup.hardware.processes import Process
from azsup.keeper.process.tree import members
from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.ranks import RankSamples, read_ranks
from azsup.runs.snapshot import Attempt
from azsup.runs.stacks import NOT_PYTHON, Frame, ProcessStacks, Stacks, read_stacks, write_stacks
from azsup.runs.text import inert

_PATIENCE_S = 0.5
_TOTAL_PATIENCE_S = 5.0
_MOST_BYTES = 1 << 18  # Of one process's dump.
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.M)


def take_stacks(tree: Sequence[Process], folder: RunFolder, attempt: int) -> list[ProcessStacks]:
    """Those of the processes here, which are also saved, and the latest known of other ranks."""
    path, give_up_at = folder.stacks_file(attempt), time.monotonic() + _TOTAL_PATIENCE_S
    ranks = _ranks(tree, sampled := read_ranks(folder, attempt))
    # Ranks first, since a machine full of workers may use up the patience.
    asked = sorted(tree, key=lambda process: process.pid not in ranks)
    found = {process.pid: ask_for_stacks(process, path, give_up_at) for process in asked}
    known: dict[int | None, RankSamples] = {each.rank: each for each in sampled}
    stacks = []
    for process in tree:
        rank = ranks.get(process.pid)
        stacks.append(_with_samples(found[process.pid], rank, known.pop(rank, None)))
    return stacks + [_elsewhere(each) for each in known.values()]


class StackRequests:
    """Answers `azsup stacks`, which may be run on another machine."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._answered = folder, read_stacks(folder).request

    def answer(self, request: str | None, attempt: Attempt) -> None:
        if request and request != self._answered:
            self._answered = request
            stacks = take_stacks(members(attempt), self._folder, attempt.number)
            with contextlib.suppress(OSError):
                write_stacks(self._folder, Stacks(request, stacks))


def ask_for_stacks(process: Process, path: Path, give_up_at: float = float("inf")) -> ProcessStacks:
    """Have the process append its stacks to `path`."""
    stacks = ProcessStacks(process.pid, inert(processes.label(process)), process.parent)
    # Only a process that ran our sitecustomize has the file open.
    if os.path.realpath(path) not in processes.open_files(process.pid):
        return replace(stacks, problem=NOT_PYTHON)
    if process.frozen:
        return replace(stacks, problem="is stopped by a signal or a debugger")
    if time.monotonic() >= give_up_at:
        return replace(stacks, problem="was not asked, for lack of time")
    with contextlib.suppress(OSError), path.open("a") as file:
        file.write(f"\n== {time.strftime('%F %T')}, pid {process.pid}: {stacks.label}\n")
    before = files.size(path)
    processes.send(process.identity, signal.SIGURG)
    _wait_for_dump(path, before, min(give_up_at, time.monotonic() + _PATIENCE_S))
    threads = _read_dump(path, before)
    return replace(stacks, threads=threads, problem=None if threads else "did not answer")


def _wait_for_dump(path: Path, before: int, give_up_at: float) -> None:
    last = before
    while time.monotonic() < give_up_at:
        time.sleep(0.02)
        if (size := files.size(path)) == last != before:
            return
        last = size


def _read_dump(path: Path, start: int) -> list[list[Frame]]:
    """faulthandler writes the main thread last."""
    try:
        with path.open("rb") as file:
            file.seek(start)
            dump = file.read(_MOST_BYTES).decode(errors="replace")
    except OSError:
        return []
    threads = [
        [Frame(inert(file), int(line), inert(name)) for file, line, name in _FRAME.findall(thread)]
        for thread in reversed(dump.split("(most recent call first):\n")[1:])
    ]
    return [t for t in threads if t and not any(f.file.endswith("/probe/sampling.py") for f in t)]


def _ranks(tree: Sequence[Process], sampled: list[RankSamples]) -> dict[int, int]:
    """By pid. Without the probe, a rank is the topmost Python process that has RANK set."""
    here = os.uname().nodename
    if sampled:
        return {each.pid: each.rank for each in sampled if each.host == here}
    pids: dict[int, int] = {}
    for process in tree:
        rank = processes.environment(process.pid).get("RANK", "")
        if rank.isdecimal() and "python" in processes.label(process):
            pids.setdefault(int(rank), process.pid)
    return {pid: rank for rank, pid in pids.items()} if len(pids) > 1 else {}


def _with_samples(
    stacks: ProcessStacks, rank: int | None, seen: RankSamples | None
) -> ProcessStacks:
    if seen is None:
        return replace(stacks, rank=rank)
    threads = stacks.threads or [seen.stack]
    return replace(stacks, rank=rank, threads=threads, collectives=seen.collectives)


def _elsewhere(seen: RankSamples) -> ProcessStacks:
    """A rank on another node, or one that has gone."""
    is_here = seen.host == os.uname().nodename
    has_gone = is_here or seen.exited
    return ProcessStacks(
        seen.pid,
        "python",
        rank=seen.rank,
        host=None if is_here else seen.host,
        threads=[seen.stack] if seen.stack else [],
        collectives=seen.collectives,
        problem="has exited" if has_gone else None,
    )
