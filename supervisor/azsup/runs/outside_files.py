"""The checkpoints that a run's script wrote outside the run's folder."""

import os
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from azsup.runs.folder import RunFolder
from azsup.runs.script_checkpoints import read_recorded
from azsup.runs.snapshot import Snapshot

_SAME_SAVE_S = 60  # A file that changed longer than this after its report is another's work.


@dataclass(frozen=True)
class OutsideFile:
    path: str  # A file or a folder.
    size_bytes: int
    overwritten: bool  # By something else since, such as a later run with the same command.


def outside_checkpoints(folder: RunFolder, snapshot: Snapshot) -> list[OutsideFile]:
    """Those that the probe saw and those that the script reported, if they are still there."""
    saves: dict[str, tuple[float, int | None, int | None]] = {
        each.path: (each.time, None, None)
        for each in [*snapshot.checkpoints, snapshot.best]
        if each
    }
    saves |= {s.path: (s.time, s.size_bytes, s.modified_ns) for s in read_recorded(folder)}
    found = []
    for path, (time, size_bytes, modified_ns) in saves.items():
        if path.startswith(f"{folder.path}/") or _is_inside_any(path, saves):
            continue
        try:
            facts = os.stat(path)
        except OSError:
            continue
        if modified_ns is None:
            overwritten = facts.st_mtime > time + _SAME_SAVE_S
        else:
            overwritten = facts.st_mtime_ns != modified_ns
        if size_bytes is None:
            size_bytes = RunFolder(Path(path)).measure() if os.path.isdir(path) else facts.st_size
        found.append(OutsideFile(path, size_bytes, overwritten))
    return found


def _is_inside_any(path: str, others: Container[str]) -> bool:
    while (parent := os.path.dirname(path)) != path:
        if parent in others:
            return True
        path = parent
    return False
