"""A machine at one moment: this one now, or a run's as its keeper recorded it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import psutil

from azsup.hardware import processes
from azsup.hardware.gpus import Gpu, GpuProcess, GpuWatcher
from azsup.report.history import History
from azsup.report.usage import flatten_usage
from azsup.runs.records import decode
from azsup.runs.status import RunStatus

_NVML_PATIENCE_S = 0.05


@dataclass(frozen=True)
class Member:
    """One of an attempt's processes: the trainer, or a worker."""

    pid: int
    parent: int
    command: str
    cpu_percent: float | None = None
    rss_bytes: int | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Holder:
    """Who has a process on a GPU."""

    name: str
    is_run: bool


@dataclass(frozen=True)
class Reading:
    time: float = 0.0
    cores_percent: Sequence[float] = ()
    memory_total_bytes: int | None = None
    memory_available_bytes: int | None = None
    gpus: Sequence[Gpu] = ()
    gpu_problem: str | None = None
    members: Sequence[Member] = ()
    run_gpus: Sequence[int] = ()
    holders: dict[int, Holder] = field(default_factory=dict)


def recorded(record: dict[str, Any], run: str) -> Reading | None:
    """None if the record is damaged."""
    try:
        members = [decode(Member, row) for row in record["processes"]]
        return Reading(
            time=record["time"],
            cores_percent=record["cores_percent"] or (),
            memory_total_bytes=record["memory_total_bytes"],
            memory_available_bytes=record["memory_available_bytes"],
            gpus=[_recorded_gpu(gpu) for gpu in record["gpus"]],
            gpu_problem=record["gpu_problem"],
            members=members,
            run_gpus=record["run"]["gpus"],
            holders={member.pid: Holder(run, True) for member in members},
        )
    except (KeyError, TypeError, AttributeError):
        return None


def _recorded_gpu(facts: dict[str, Any]) -> Gpu:
    rows = facts.get("processes")
    running = None if rows is None else tuple(decode(GpuProcess, row) for row in rows)
    return decode(Gpu, facts | {"processes": running})


def is_local(status: RunStatus) -> bool:
    snapshot = status.snapshot
    if status.spec.placement.slurm is not None and snapshot.attempt is None:
        return False  # It has no node yet.
    return not snapshot.host or snapshot.is_from_here


class MachineWatcher:
    def __init__(self) -> None:
        self._gpus = GpuWatcher()
        self._has_baseline = False
        self.history = History(list)  # Since the dashboard opened.

    def read(self, statuses: Sequence[RunStatus]) -> Reading:
        cores, memory = psutil.cpu_percent(percpu=True), psutil.virtual_memory()
        cores, self._has_baseline = cores if self._has_baseline else [], True
        gpus = self._gpus.read(_NVML_PATIENCE_S)
        pids = {each.pid for gpu in gpus.gpus for each in gpu.processes or ()}
        reading = Reading(
            time=time.time(),
            cores_percent=cores,
            memory_total_bytes=memory.total,
            memory_available_bytes=memory.available,
            gpus=gpus.gpus,
            gpu_problem=gpus.problem,
            holders=_holders(pids, statuses) if pids else {},
        )
        self.history.add([flatten_usage(vars(reading) | {"gpus": map(vars, gpus.gpus)})])
        return reading


def _holders(pids: set[int], statuses: Sequence[RunStatus]) -> dict[int, Holder]:
    runs = {
        identity: status.name
        for status in statuses
        if (attempt := status.snapshot.live_attempt)
        for identity in (attempt.trainer, *attempt.processes)
    }
    holders = {}
    for process in filter(None, map(processes.look, pids)):
        run = runs.get(process.identity)
        holders[process.pid] = Holder(run or process.name, run is not None)
    return holders
