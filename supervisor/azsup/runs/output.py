"""Reading a run's output.

It is one stream over all attempts, kept in pieces named `log.OFFSET`. The shim deletes pieces from
the middle, so an offset never changes its meaning.
"""

import os

from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.text import Lines, inert
from azsup.units import format_bytes


def _piece_starts(folder: RunFolder) -> list[int]:
    try:
        names = os.listdir(folder.output_dir)
    except OSError:
        return []
    return sorted(int(n[4:]) for n in names if n.startswith("log.") and n[4:].isdecimal())


def _piece(folder: RunFolder, start: int) -> str:
    return f"{folder.output_dir}/log.{start:015}"


def pieces(folder: RunFolder) -> list[tuple[int, int]]:
    """The start and end offsets of what is kept, in order."""
    return [(start, start + files.size(_piece(folder, start))) for start in _piece_starts(folder)]


def output_end(folder: RunFolder) -> int:
    starts = _piece_starts(folder)
    return starts[-1] + files.size(_piece(folder, starts[-1])) if starts else 0


def read_output(folder: RunFolder, offset: int, limit: int = 1 << 18) -> tuple[int, bytes]:
    """(start, data): the next bytes from `offset` on. They start later if it was dropped."""
    for start in _piece_starts(folder):
        try:
            with open(_piece(folder, start), "rb") as file:
                file.seek(max(0, offset - start))
                data = file.read(limit)
        except OSError:
            continue
        if data:
            return max(start, offset), data
    return offset, b""


class OutputReader:
    """Follows the output from an offset, a bounded amount at a time."""

    def __init__(self, folder: RunFolder, offset: int = 0) -> None:
        self.folder, self.offset = folder, offset
        self.lines = Lines()

    def read(self, limit: int = 1 << 18) -> list[str] | None:
        """The next whole lines, with escape codes still in them; None when there is nothing new."""
        start, data = read_output(self.folder, self.offset, limit)
        if not data:
            return None
        gap = self.skip_to(start, "dropped to cap the log") if start > self.offset else []
        self.offset = start + len(data)
        return gap + self.lines.feed(data)

    def skip_to(self, offset: int, why: str) -> list[str]:
        marker = f"[... {format_bytes(offset - self.offset)} of output {why} ...]"
        self.offset = offset
        return [*self.lines.finish(), marker]


def last_lines(folder: RunFolder, start: int = 0, limit: int = 1 << 17) -> list[str]:
    """The end of the output since `start`, as plain lines."""
    end = output_end(folder)
    reader, lines = OutputReader(folder, max(start, end - limit)), []
    while reader.offset < end and (more := reader.read(limit)) is not None:
        lines += more
    return [inert(line).rstrip() for line in lines + reader.lines.finish()]
