"""Each metric's lowest and highest value so far, from which its best one follows."""

import contextlib
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from azsup.runs import files
from azsup.runs.records import RecordError, decode

_MOST_METRICS = 1000


@dataclass
class Extreme:
    value: float
    step: float | None = None
    age: int = 0  # How many values have been logged since.


Extremes = dict[str, list[Extreme]]
"""By metric: its lowest, and then its highest. Only finite values count."""


def note_value(extremes: Extremes, name: str, value: float, step: object) -> None:
    pair = extremes.get(name)
    for each in pair or ():
        each.age += 1
    if isinstance(value, float) and not math.isfinite(value):
        return
    at = step if isinstance(step, int | float) else None
    if pair is None:
        if len(extremes) < _MOST_METRICS:
            extremes[name] = [Extreme(value, at), Extreme(value, at)]
    elif value < pair[0].value:
        pair[0] = Extreme(value, at)
    elif value > pair[1].value:
        pair[1] = Extreme(value, at)


@dataclass
class _Scan:
    offsets: dict[str, int] = field(default_factory=dict)
    extremes: Extremes = field(default_factory=dict)
    version: int = 1


def scanned(metric_files: Iterable[Path], cache: Path) -> Extremes:
    """From the records themselves, for a run whose keeper did not see them all.

    `cache` remembers how far they were read, so only the first look takes long.
    """
    try:
        scan = decode(_Scan, files.read(cache))
    except RecordError:
        scan = _Scan()
    before = dict(scan.offsets)
    for path in metric_files:
        while True:
            offset = scan.offsets.get(path.name, 0)
            records, scan.offsets[path.name] = files.read_from(path, offset)
            if scan.offsets[path.name] == offset:
                break
            for record in records:
                _note_record(scan.extremes, record)
    with contextlib.suppress(OSError):
        if scan.offsets != before and cache.parent.stat().st_uid == os.geteuid():
            files.replace(cache, scan)
    return scan.extremes


def _note_record(extremes: Extremes, record: Mapping[str, Any]) -> None:
    for name, value in record.items():
        if name not in ("step", "time") and isinstance(value, int | float):
            note_value(extremes, name, value, record.get("step"))
