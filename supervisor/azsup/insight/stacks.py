"""Stacks as `azsup stacks` shows them: equal ones folded, and most library frames left out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from azsup.keeper.diagnosis.hangs import numbers
from azsup.probe.frames import is_library
from azsup.runs.stacks import Frame, ProcessStacks

_MOST_PIDS = 8


@dataclass(frozen=True)
class Fold:
    heading: str
    stack: Sequence[Frame]  # The innermost first.


def folded(processes: Sequence[ProcessStacks], all_threads: bool) -> list[Fold]:
    """Ranks first. The other threads, if they are wanted, come after all the main ones."""
    groups: dict[tuple[bool, str, str | None, tuple[Frame, ...]], list[ProcessStacks]] = {}
    for process in sorted(processes, key=lambda each: (each.rank is None, each.rank)):
        threads = process.threads if all_threads else process.threads[:1]
        for at, stack in enumerate(threads or [[]]):
            key = (at > 0, process.label, process.problem, tuple(stack))
            groups.setdefault(key, []).append(process)
    return [
        Fold(_heading(members, is_thread), stack)
        for (is_thread, _, _, stack), members in sorted(groups.items(), key=lambda item: item[0][0])
    ]


def _heading(members: list[ProcessStacks], is_thread: bool) -> str:
    first, pids = members[0], list(dict.fromkeys(each.pid for each in members))
    ranks = sorted({each.rank for each in members if each.rank is not None})
    hosts = list(dict.fromkeys(each.host for each in members if each.host))
    listed = ", ".join(map(str, pids[:_MOST_PIDS])) + ", ..." * (len(pids) > _MOST_PIDS)
    who = f"pid {listed}" if len(pids) == 1 else f"{len(pids)} processes, pids {listed}"
    if ranks:
        who = f"rank{'s' * (len(ranks) > 1)} {numbers(ranks)} ({who})"
    if is_thread:
        who = f"{len(members)} other thread{'s' * (len(members) > 1)} of {who}"
    where = f", on {', '.join(hosts)} a second ago" if hosts else ""
    return f"{who}: {first.label}{where}" + (f", which {first.problem}" if first.problem else "")


def frame_lines(stack: Sequence[Frame], all_frames: bool) -> Iterator[tuple[str, bool]]:
    """In a traceback's order, each with whether it is the user's own code."""
    theirs = [frame for frame in reversed(stack) if all_frames or "/azsup/probe/" not in frame.file]
    for in_library, run in groupby(theirs, lambda frame: is_library(frame.file)):
        lines = [f'File "{each.file}", line {each.line}, in {each.function}' for each in run]
        if in_library and len(lines) > 4 and not all_frames:
            lines[1:-2] = [f"... {len(lines) - 3} more frames in libraries"]
        yield from ((line, not in_library) for line in lines)
