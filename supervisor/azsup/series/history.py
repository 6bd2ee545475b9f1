"""Every series in a run's growing files, read a slice at a time."""

import contextlib
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from azsup.runs import files
from azsup.runs.files import SLICE_BYTES, read_slice
from azsup.runs.folder import RunFolder
from azsup.runs.metrics import AXES
from azsup.series.cache import Cache, State
from azsup.series.series import Curve, Series

Record = dict[str, Any]

MOST_NAMES = 1000
_NEAR_BYTES = 1 << 11
_SKETCH_ABOVE_BYTES = 4 << 20
_SKETCH_RECORDS = 200


class History:
    """One thread calls `read`, and any may look. Times are seconds since `began`."""

    def __init__(
        self,
        paths: Callable[[], Sequence[Path]],
        only: Collection[str] | None = None,
        flatten: Callable[[Record], Record] | None = None,
        cache: Cache | None = None,
    ) -> None:
        self._paths, self._only, self._flatten, self._cache = paths, only, flatten, cache
        self._lock = threading.Lock()
        self._offsets: dict[Path, int] = {}
        self._series: dict[str, Series] = {}
        self._sketch: dict[str, Series] | None = None
        self._times: tuple[float, float] | None = None  # To read only the records between them.
        self._ends: dict[Path, int] = {}
        self.began: float | None = None
        self.fraction_read = 0.0

    @classmethod
    def of_metrics(cls, folder: RunFolder, only: Collection[str] | None = None) -> "History":
        cache = Cache(folder, "metrics")
        if only is not None:
            cache = Cache(folder, f"metrics {sorted(only)}", fallback="metrics")
        return cls(lambda: folder.report_files("metrics"), only, cache=cache)

    def between(self, first_s: float, last_s: float, only: Collection[str]) -> "History":
        """Another history, of a part of this one's time. It has yet to be read."""
        part = History(self._paths, only, self._flatten)
        part.began = began = self.began or 0.0
        part._times = began + first_s, began + last_s
        return part

    @property
    def is_sketch(self) -> bool:
        """Whether the curves are a sample that stands in until a long file has been read."""
        return self._sketch is not None

    def names(self) -> list[str]:
        with self._lock:
            return list(self._series | (self._sketch or {}))

    def curve(self, name: str) -> Curve | None:
        with self._lock:
            series = (self._sketch or {}).get(name) or self._series.get(name)
            return series.curve() if series else None

    def series(self) -> dict[str, Series]:
        """For the thread that reads."""
        return self._series

    def read_all(self) -> "History":
        while self.read():
            pass
        return self

    def read(self) -> bool:
        """Take a slice of each file that has grown. Returns whether more is waiting."""
        sizes = {path: self._ends.get(path) or files.size(path) for path in self._paths()}
        if not self._offsets and sizes:
            self._offsets = self._load_cached() or self._begin(sizes)
            if self.is_sketch:
                return True
        waiting = False
        for path in self._offsets | sizes:
            offset = self._offsets.get(path, 0)
            if sizes.get(path, 0) > offset:
                records, end = read_slice(path, offset, self._ends.get(path))
                self._offsets[path] = end
                self.add(records)
                if end - offset > SLICE_BYTES // 2 or offset < end < sizes[path]:
                    waiting = True
                    break  # Older files first, so that a series stays in order.
        if not waiting:
            self._sketch = None
        self.fraction_read = sum(self._offsets.values()) / sum(sizes.values()) if waiting else 1.0
        if self._cache:
            self._cache.offer(self._offsets, self._state_dict, done=not waiting)
        return waiting

    def add(self, records: list[Record]) -> None:
        self._add_to(self._series, records)

    def _state_dict(self) -> State:
        series = {name: each.state_dict() for name, each in self._series.items()}
        return {"began": self.began, "series": series}

    def _load_cached(self) -> dict[Path, int] | None:
        if not (cached := self._cache and self._cache.load()):
            return None
        offsets, state = cached
        self.began = state["began"]
        self._series = {
            name: Series().load_state_dict(each)
            for name, each in state["series"].items()
            if self._only is None or name in self._only
        }
        return offsets

    def _begin(self, sizes: dict[Path, int]) -> dict[Path, int]:
        """Put the files in order of their first record, and sketch them if they are long."""
        firsts = {path: _timed(_records_at(path, [0])) for path in sizes}
        order = sorted(sizes, key=lambda path: [first["time"] for first in firsts[path]])
        if self._times:
            first, last = self._times
            ends = {path: _offset_at(path, last)[1] for path in order}
            self._ends = {path: end for path, end in ends.items() if end < sizes[path]}
            sizes |= self._ends
            return {path: _offset_at(path, first)[0] for path in order}
        if sum(sizes.values()) > _SKETCH_ABOVE_BYTES:
            sketch: dict[str, Series] = {}
            for path in order:
                places = range(0, sizes[path], sizes[path] // _SKETCH_RECORDS + 1)
                self._add_to(sketch, _records_at(path, places))
            self._sketch = sketch
        return dict.fromkeys(order, 0)

    def _add_to(self, table: dict[str, Series], records: list[Record]) -> None:
        records = _timed(list(map(self._flatten, records)) if self._flatten else records)
        if not records:
            return
        if self.began is None:
            self.began = records[0]["time"]
        began, last_holders = self.began, None
        for name, holders in _by_name(records, self._only).items():
            if holders is not last_holders:
                steps = [record.get("step") for record in holders]
                times = [record["time"] - began for record in holders]
                last_holders = holders
            values = [record[name] for record in holders]
            with self._lock:
                if name not in table and len(table) < MOST_NAMES:
                    table[name] = Series()
                if name in table:
                    table[name].extend(steps, times, values)


def _by_name(records: list[Record], only: Collection[str] | None) -> dict[str, list[Record]]:
    """For each metric, the records that hold it."""
    if only is not None:
        found = {name: [record for record in records if name in record] for name in only}
        return {name: holders for name, holders in found.items() if holders}
    names = dict.fromkeys(chain.from_iterable(records))
    if sum(map(len, records)) == len(names) * len(records):
        return {name: records for name in names if name not in AXES}
    holders: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        for name in record:
            holders[name].append(record)
    return {name: each for name, each in holders.items() if name not in AXES}


def _timed(records: list[Record]) -> list[Record]:
    numbers = (float, int)
    return [r for r in records if isinstance(at := r.get("time"), numbers) and 0 <= at < 1e11]


def _offset_at(path: Path, moment: float) -> tuple[int, int]:
    """Two offsets close together, between which the records pass this time."""
    low, high = 0, files.size(path)
    while high - low > _NEAR_BYTES:
        middle = (low + high) // 2
        found = _timed(_records_at(path, [middle]))
        low, high = (middle, high) if found and found[0]["time"] < moment else (low, middle)
    return low, high + _NEAR_BYTES


def _records_at(path: Path, offsets: Sequence[int]) -> list[Record]:
    """The first whole record from each offset on."""
    records = []
    with contextlib.suppress(OSError), path.open("rb") as file:
        for offset in offsets:
            file.seek(offset)
            if offset:
                file.readline(1 << 20)
            with contextlib.suppress(ValueError, RecursionError):
                line = file.readline(1 << 20).strip() or file.readline(1 << 20)
                records.append(json.loads(line))
    return [record for record in records if isinstance(record, dict)]
