"""A run's output as lines, backwards or forwards from any offset, so that its size is no cost."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from azsup.runs.folder import RunFolder
from azsup.runs.output import pieces, read_output
from azsup.runs.text import MAX_LINE, Lines, inert
from azsup.units import format_bytes

_BLOCK_BYTES = 1 << 14
_SEARCH_BLOCK_BYTES = 1 << 18
_LONGEST_BYTES = 4 << 20  # A progress bar that never ends its line is cut into pieces of this.
_COLOUR = re.compile(rb"\x1b\[[0-9;:]*m")


class Row(NamedTuple):
    start: int
    end: int
    text: str  # Its colour codes are the only ones left.
    is_redrawn: bool = False  # As a progress bar is.


class _Block(NamedTuple):
    """Whole lines, or a note that stands for dropped ones."""

    start: int
    end: int
    data: bytes
    dropped: bool = False


def rows_before(folder: RunFolder, end: int) -> Iterator[Row]:
    """Newest first."""
    for block in _blocks_before(folder, end, _BLOCK_BYTES):
        yield from _rows(block, backwards=True)


def rows_after(folder: RunFolder, start: int) -> Iterator[Row]:
    for block in _blocks_after(folder, start, _BLOCK_BYTES):
        yield from _rows(block, backwards=False)


def search(
    folder: RunFolder, wanted: str, offset: int, backwards: bool, cancelled: Callable[[], bool]
) -> Row | None:
    """The nearest line that shows this text, in any letter case."""
    wanted = wanted.lower()
    blocks = _blocks_before if backwards else _blocks_after
    for block in blocks(folder, offset, _SEARCH_BLOCK_BYTES):
        if cancelled():
            break
        if wanted in _COLOUR.sub(b"", block.data).decode(errors="replace").lower():
            for row in _rows(block, backwards):
                if wanted in inert(row.text).lower():
                    return row
    return None


def _extents(folder: RunFolder) -> list[tuple[int, int]]:
    """The stretches of output that are kept."""
    extents: list[tuple[int, int]] = []
    for start, end in pieces(folder):
        extents.append((extents.pop()[0] if extents and extents[-1][1] == start else start, end))
    return extents


def _read(folder: RunFolder, start: int, end: int) -> bytes:
    """Short if a piece has just been dropped."""
    data = b""
    while (at := start + len(data)) < end:
        found_at, more = read_output(folder, at, end - at)
        if found_at != at or not more:
            break
        data += more
    return data


def _dropped(start: int, end: int) -> _Block:
    note = f"[... {format_bytes(end - start)} of output dropped to cap the log ...]"
    return _Block(start, end, note.encode(), dropped=True)


def _blocks_before(folder: RunFolder, end: int, size: int) -> Iterator[_Block]:
    for number, (first, last) in enumerate(reversed(_extents(folder))):
        if last < end and number:
            yield _dropped(last, end)
        end, reach = min(end, last), size
        while end > first:
            start = max(first, end - reach)
            if len(data := _read(folder, start, end)) < end - start:
                return
            skip = 0 if start == first else data.find(b"\n", 0, -1) + 1
            if skip or start == first or reach >= _LONGEST_BYTES:
                yield _Block(start + skip, end, data[skip:])
                end = start + skip
            else:
                reach *= 4


def _blocks_after(folder: RunFolder, start: int, size: int) -> Iterator[_Block]:
    for first, last in _extents(folder):
        if start < first:
            yield _dropped(start, first)
        start, reach = max(start, first), size
        while start < last:
            end = min(last, start + reach)
            if len(data := _read(folder, start, end)) < end - start:
                return
            whole = len(data) if end == last else data.rfind(b"\n") + 1
            if whole or reach >= _LONGEST_BYTES:
                whole = whole or len(data)
                yield _Block(start, start + whole, data[:whole])
                start += whole
            else:
                reach *= 4


def _rows(block: _Block, backwards: bool) -> Iterator[Row]:
    data, base = block.data, block.start
    if block.dropped:
        yield Row(block.start, block.end, data.decode())
        return
    at = len(data) if backwards else 0
    while at > 0 if backwards else at < len(data):
        if backwards:
            start, end = data.rfind(b"\n", 0, at - 1) + 1, at
        else:
            start, end = at, data.find(b"\n", at) + 1 or len(data)
        at = start if backwards else end
        line = _trimmed(data, start, end)
        yield Row(base + start, base + end, _shown(line), _is_redrawn(line))


def _is_redrawn(line: bytes) -> bool:
    return b"\r" in line.rstrip() or b"\x08" in line


def _trimmed(data: bytes, start: int, end: int) -> bytes:
    """Of a long line, the end if it was redrawn, and otherwise the beginning."""
    if end - start <= MAX_LINE:
        return data[start:end]
    tail = data[end - MAX_LINE : end]
    return tail if _is_redrawn(tail) else data[start : start + MAX_LINE - 4] + "…".encode()


@functools.lru_cache(maxsize=256)
def _shown(line: bytes) -> str:
    return inert("".join(Lines().feed(line.rstrip(b"\n") + b"\n")), colours=True)
