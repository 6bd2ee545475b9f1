"""`reports/step_times.HOST.jsonl`: where each rank's time went, as the probe measured it.

A record sums up a window of 1% of the attempt's age, between a second and 5 minutes (40 on a rank
other than 0). An attempt's first record ends with its first update, and holds only `startup_s`. A
process that is killed does not write its last window.
"""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.records import RecordError, decode

PARTS = ("data", "forward", "backward", "optimizer", "saving", "other")
_TAIL_BYTES = 1 << 17


@dataclass(frozen=True)
class Window:
    """The seconds are sums over the window, without pauses, and add up to its length."""

    attempt: int
    rank: int
    time: float  # Of its end.
    start_s: float  # On the run's clock.
    end_s: float
    step: int | None  # The last one.
    steps: int
    data_s: float = 0.0  # Waiting for a DataLoader, or Stable-Baselines3's rollouts.
    forward_s: float = 0.0
    backward_s: float = 0.0  # Under DDP, with the wait for slower ranks.
    optimizer_s: float = 0.0  # With clipping and unscaling.
    saving_s: float = 0.0
    other_s: float = 0.0  # With no DataLoader, this holds the making of batches.
    evaluation_s: float = 0.0  # Not part of a step.
    shutdown_s: float = 0.0  # From the last thing that was seen until the process's exit.
    startup_s: float = 0.0  # From the process's start to its first update. Before `start_s`.
    on_gpu: bool = False  # Timed by CUDA events, so `data_s` is what the GPU waited.
    num_workers: int | None = None  # Of the DataLoader that it trains from. None: it has none.


def read_windows(folder: RunFolder, rank: int | None = None) -> Iterator[Window]:
    """One rank's, or all. Each rank's are in order of time."""
    for path in folder.report_files("step_times"):
        records = files.read_all(path)
        yield from _decoded(each for each in records if rank in (None, each.get("rank")))


def last_windows(folder: RunFolder) -> Iterator[Window]:
    """Of every rank, from a bounded reading."""
    for path in folder.report_files("step_times"):
        yield from _decoded(files.read_tail(path, _TAIL_BYTES))


def _decoded(records: Iterable[dict[str, Any]]) -> Iterator[Window]:
    for record in records:
        with contextlib.suppress(RecordError):
            yield decode(Window, record)


def mean_step(windows: Iterable[Window]) -> dict[str, float] | None:
    """Seconds a step in each of `PARTS` and in `total`, for one rank's windows."""
    steps, sums = 0, dict.fromkeys(PARTS, 0.0)
    for window in windows:
        steps += window.steps
        for part in PARTS:
            sums[part] += getattr(window, f"{part}_s")
    if not steps:
        return None
    return {"total": sum(sums.values()) / steps} | {part: sums[part] / steps for part in PARTS}
