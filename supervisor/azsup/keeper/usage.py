"""Samples of CPU, memory and GPU use: the records of `usage.jsonl`."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import psutil

from azsup.hardware import cgroups, processes
from azsup.hardware.gpus import Gpu, GpuWatcher, visible
from azsup.hardware.processes import Identity, Process
from azsup.runs.snapshot import RunUsage

_MOST_PROCESSES = 48
_NVML_PATIENCE_S = 0.1


def interval_s(age_s: float) -> float:
    """Often at first, when someone is watching; a long run's file then grows more slowly."""
    return 2.0 if age_s < 600 else 5.0 if age_s < 7200 else 10.0


class Sampler:
    def __init__(self, environment: Mapping[str, str], device: str | None) -> None:
        self._environment, self._device = environment, device or ""
        self._gpus = GpuWatcher()
        self._cpu_s: dict[Identity, float] = {}
        self._labels: dict[tuple[Identity, str], str] = {}
        self._sampled_at: float | None = None
        self._memory_limit_bytes = cgroups.memory_limit_bytes()

    def gpu_pids(self) -> set[int]:
        reading = self._gpus.read(_NVML_PATIENCE_S)
        return {each.pid for gpu in reading.gpus for each in gpu.processes or ()}

    def sample(self, tree: Sequence[Process]) -> tuple[dict[str, Any], RunUsage]:
        now = time.monotonic()
        span_s = None if self._sampled_at is None else now - self._sampled_at
        rows = [self._row(process, span_s) for process in tree]
        self._sampled_at = now
        self._cpu_s = {process.identity: process.cpu_s for process in tree}
        self._labels = {key: text for key, text in self._labels.items() if key[0] in self._cpu_s}

        reading, memory = self._gpus.read(_NVML_PATIENCE_S), psutil.virtual_memory()
        usage = self._gpu_usage(reading.gpus, {process.pid for process in tree})
        if rows:
            usage.rss_bytes = sum(row["rss_bytes"] for row in rows)
            usage.cpu_percent = sum(row["cpu_percent"] for row in rows) if span_s else None
        cores = [round(percent) for percent in psutil.cpu_percent(percpu=True)]
        record = {
            "time": round(time.time(), 2),
            "run": usage,
            "processes": rows[:_MOST_PROCESSES],
            "cores_percent": cores if span_s else None,
            "memory_total_bytes": memory.total,
            "memory_available_bytes": memory.available,
            "memory_limit_bytes": self._memory_limit_bytes,
            "gpus": reading.gpus,
            "gpu_problem": reading.problem,
        }
        return record, usage

    def _row(self, process: Process, span_s: float | None) -> dict[str, Any]:
        used_s = process.cpu_s - self._cpu_s.get(process.identity, 0.0)
        key = (process.identity, process.name)
        if key not in self._labels:
            words = [os.path.basename(word) for word in processes.command_line(process.pid)]
            # Only the program and its script: arguments are long, and may be secrets.
            shown = [word for word in words[:5] if not word.startswith("-")][:3]
            self._labels[key] = " ".join(" ".join(shown).split())[:80] or process.name
        return {
            "pid": process.pid,
            "parent": process.parent,
            "command": self._labels[key],
            "cpu_percent": round(100 * used_s / span_s) if span_s else None,
            "rss_bytes": process.rss_bytes,
            "threads": process.threads,
        }

    def _gpu_usage(self, gpus: Sequence[Gpu], pids: set[int]) -> RunUsage:
        ours = [gpu for gpu in gpus if any(each.pid in pids for each in gpu.processes or ())]
        held = [each.used_bytes for gpu in ours for each in gpu.processes or () if each.pid in pids]
        if not ours and pids and self._device.startswith("cuda"):
            # NVML names no pids under WSL, and the host's in a container.
            index = int(self._device.partition(":")[2] or 0)
            ours = list(visible(gpus, self._environment)[index : index + 1])
        loads = [gpu.util_percent for gpu in ours if gpu.util_percent is not None]
        return RunUsage(
            gpus=[gpu.index for gpu in ours],
            gpu_util_percent=sum(loads) / len(loads) if loads else None,
            gpu_bytes=sum(filter(None, held)) if held and None not in held else None,
        )
