"""The pieces of each node's events: reading them in order, and deleting those that are read.

`events.HOST.jsonl` is the first, and stays. Then come `events.HOST~00000001.jsonl` and so on.
"""

import contextlib
import time
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from azsup.client.link import PIECE_MARK
from azsup.runs import files
from azsup.runs.folder import RunFolder

_MOST_BYTES_A_READ = 2 << 20
_SETTLED_S = 5.0  # A writer that had just found room in a piece has written by then.


def read_new(folder: RunFolder, offsets: dict[str, int]) -> tuple[list[dict[str, Any]], bool]:
    """A bounded amount past the offsets, which it advances; and whether more is waiting."""
    # Measured newest first: an event in a later piece then never comes before an earlier one.
    sizes = [(path, files.size(path)) for path in reversed(folder.report_files("events"))]
    records, room = list[dict[str, Any]](), _MOST_BYTES_A_READ
    for path, size in reversed(sizes):
        offset = offsets.get(path.name, 0)
        if (unread := size - offset) > 0:
            more, offsets[path.name] = files.read_from(path, offset, _MOST_BYTES_A_READ, size)
            records += more
            if (room := room - unread) < 0:
                return records, True
    return records, False


def spent_pieces(folder: RunFolder, offsets: Mapping[str, int], ended: bool) -> list[Path]:
    """Those that are full and wholly read. A node's newest stays, to number the next."""
    spent = []
    for path, following in pairwise(folder.report_files("events")):
        node, mark, _ = path.name.partition(PIECE_MARK)
        if mark and following.name.startswith(node + mark):
            with contextlib.suppress(OSError):
                facts = path.stat()
                is_settled = ended or time.time() - facts.st_mtime > _SETTLED_S
                spent += [path] if is_settled and offsets.get(path.name, 0) >= facts.st_size else []
    return spent
