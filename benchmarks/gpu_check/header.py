"""What a reader of the table must know about the machine."""

import contextlib
import importlib.metadata
import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path

import azsup
from azsup.hardware.gpus import GpuWatcher
from azsup.hardware.machine import Hardware
from azsup.units import format_bytes
from gpu_check.probe import ROOT
from gpu_check.runner import Outcome

_PATIENCE_S = 1.0


def read_machine(hardware: Hardware) -> dict[str, str]:
    """Before the first step, which may leave the driver unable to answer."""
    driver = GpuWatcher().read(_PATIENCE_S).driver
    return {
        "azsup": f"{azsup.__version__}, commit {_commit()}",
        "host": f"{hardware.cpus} CPUs, Python {platform.python_version()}, {platform.platform()}",
        "GPU": _gpu(hardware),
        "driver": driver or ("unknown" if hardware.has_gpu else "none"),
    }


def lines(
    machine: dict[str, str], profile: str, on_cpu: bool, outcomes: Sequence[Outcome]
) -> list[str]:
    told = {key: each.note for outcome in outcomes for key, each in outcome.readings.items()}
    device = "the CPU, at tiny sizes: these figures say nothing about a GPU" if on_cpu else None
    facts = machine | {
        "torch": told.get("torch") or importlib.metadata.version("torch"),
        "ran on": device or told.get("device", "unknown"),
        "profile": Path(profile).stem,
    }
    return [f"{name:8} {fact}" for name, fact in facts.items()]


def _gpu(hardware: Hardware) -> str:
    if not hardware.gpus:
        return f"unknown: {hardware.gpu_problem}" if hardware.gpu_problem else "none"
    gpu = hardware.gpus[0]
    facts = [gpu.name or "unknown", format_bytes(gpu.total_bytes)]
    if len(hardware.gpus) > 1:
        facts.append(f"the first of {len(hardware.gpus)}")
    if gpu.processes:
        facts.append(f"already in use by {len(gpu.processes)} process(es), whose load counts too")
    return ", ".join(facts)


def _commit() -> str:
    command = ["git", "-C", str(ROOT), "rev-parse", "--short", "HEAD"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE_S)
        return done.stdout.strip() or "unknown"
    return "unknown"
