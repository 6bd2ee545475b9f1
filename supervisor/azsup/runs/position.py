"""`reports/position.ATTEMPT.RANK.HOST.json`: where each rank's training has got to.

The probe overwrites it at every step, so it is exact even for a process that has hung or died.
"""

from dataclasses import dataclass
from pathlib import Path

from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.records import RecordError, decode


@dataclass(frozen=True)
class Position:
    pid: int
    writes: int  # Grows while it works, in evaluation too.
    step: int | None = None  # None until its first.
    total: int | None = None
    from_framework: bool = False  # Or else the step is the probe's count of updates.


def position_files(folder: RunFolder, attempt: int) -> list[tuple[int, str, Path]]:
    """Each one's rank, host and path, in order of rank."""
    found = []
    for path in folder.report_files(f"position.{attempt}"):
        rank, _, host = path.stem.split(".", 2)[-1].partition(".")
        if rank.isdecimal():
            found.append((int(rank), host, path))
    return sorted(found)


def read_position(path: Path) -> Position | None:
    try:
        return decode(Position, files.read(path))
    except RecordError:
        return None
