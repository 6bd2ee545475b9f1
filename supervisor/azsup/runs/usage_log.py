"""Usage on disk, at a size that hardly grows.

`usage.jsonl` begins with whole samples. Past its first megabyte it takes only summaries, and the
latest whole samples are in `usage.recent.jsonl`, whose older half is dropped as it fills.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.records import RecordError, Timestamp, decode
from azsup.runs.usage import UsageSample

WHOLE_BYTES = 1 << 20
_PARTS_OF_AGE = 1000
_LONGEST_SUMMARY_S = 300.0
_PEAKS = ("rss", "memory")


@dataclass(frozen=True)
class UsageSummary:
    time: Timestamp  # Of its last sample.
    summary: dict[str, float]  # As `figures` names them: mean loads, and the peaks of memory.


def figures(sample: UsageSample) -> dict[str, float]:
    """What is plotted: `cpu`, `rss`, `cores`, `memory`, `gpu0.util`, `gpu0.memory`..."""
    flat: dict[str, float | None] = {"cpu": sample.run.cpu_percent, "rss": sample.run.rss_bytes}
    if cores := sample.cores_percent:
        flat["cores"] = sum(cores) / len(cores)
    if sample.memory_total_bytes is not None and sample.memory_available_bytes is not None:
        flat["memory"] = sample.memory_total_bytes - sample.memory_available_bytes
    for gpu in sample.gpus:
        flat[f"gpu{gpu.index}.util"] = gpu.util_percent
        flat[f"gpu{gpu.index}.memory"] = gpu.used_bytes
    return {name: value for name, value in flat.items() if value is not None}


def stored_figures(record: dict[str, Any]) -> dict[str, float]:
    """Those of a record of `usage.jsonl`, with its `time`. A damaged one has none."""
    try:
        if "summary" in record:
            return decode(UsageSummary, record).summary | {"time": record["time"]}
        return figures(decode(UsageSample, record)) | {"time": record["time"]}
    except RecordError:
        return {}


def latest_file(folder: RunFolder) -> Path:
    """The file that ends with the latest whole samples."""
    recent = _recent_file(folder)
    return recent if recent.exists() else folder.usage_file


def _recent_file(folder: RunFolder) -> Path:
    return folder.usage_file.with_name("usage.recent.jsonl")


class UsageWriter:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._pending: list[dict[str, float]] = []
        self._first_at = self._last_at = 0.0

    def add(self, sample: UsageSample, age_s: float) -> None:
        latest, recent = latest_file(self._folder), _recent_file(self._folder)
        if files.size(latest) >= (2 * WHOLE_BYTES if latest == recent else WHOLE_BYTES):
            files.replace_with_tail(recent, latest, WHOLE_BYTES)
            latest = recent
        files.append(latest, sample)
        if latest == recent:
            self._first_at = self._first_at if self._pending else sample.time
            self._pending.append(figures(sample))
            self._last_at = sample.time
            if abs(sample.time - self._first_at) >= min(_LONGEST_SUMMARY_S, age_s / _PARTS_OF_AGE):
                self.flush()

    def flush(self) -> None:
        values: dict[str, list[float]] = defaultdict(list)
        for each in self._pending:
            for name, value in each.items():
                values[name].append(value)
        self._pending = []
        summary = {
            name: max(each) if name.endswith(_PEAKS) else round(sum(each) / len(each), 1)
            for name, each in values.items()
        }
        if summary:
            files.append(self._folder.usage_file, UsageSummary(self._last_at, summary))
