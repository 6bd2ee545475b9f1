"""`reports/rank.ATTEMPT.RANK.json`: what the probe's sampling has seen of one of several ranks."""

import contextlib
from dataclasses import dataclass, field

from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.records import RecordError, decode
from azsup.runs.stacks import Frame


@dataclass(frozen=True)
class RankSamples:
    rank: int
    pid: int
    host: str
    samples: int
    waiting: int  # Of those, in a collective or in the backward pass.
    lines: dict[str, int]  # The rest, by the user's line: `train.py:40 in step`.
    collectives: int | None = None  # How many it has begun.
    stack: list[Frame] = field(default_factory=list)  # Its main thread's, up to a second ago.
    exited: bool = False
    version: int = 1


def read_ranks(folder: RunFolder, attempt: int) -> list[RankSamples]:
    found = []
    for path in folder.report_files(f"rank.{attempt}"):
        with contextlib.suppress(RecordError):
            found.append(decode(RankSamples, files.read(path)))
    return sorted(found, key=lambda each: each.rank)
