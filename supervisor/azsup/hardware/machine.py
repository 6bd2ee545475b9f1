"""What a run may use on this machine."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import psutil

from azsup.hardware import cgroups
from azsup.hardware.gpus import Gpu, GpuWatcher, visible, why_hidden
from azsup.remembering import remembered

_NVML_PATIENCE_S = 3.0


@dataclass(frozen=True)
class Hardware:
    cpus: int
    """Usable ones, after affinity and cgroup quota."""
    free_memory_bytes: int | None = None
    gpus: tuple[Gpu, ...] = ()
    """Those that CUDA may use, in its order."""
    gpu_problem: str | None = None
    """Set when there is an NVIDIA card that cannot be read."""
    gpus_hidden: str | None = None
    """Why no GPU may be used, if the reason is not that the machine has none."""

    @property
    def has_gpu(self) -> bool:
        return bool(self.gpus) or self.gpu_problem is not None


def usable_cpus() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = cgroups.cpu_quota()
    return max(1, min(allowed or 1, math.floor(quota) if quota else 2**30))


@remembered
def read_hardware() -> Hardware:
    """Read the machine now. Takes a few seconds at most, even if NVML hangs."""
    free = min(psutil.virtual_memory().available, cgroups.memory_limit_bytes() or 2**63)
    if hidden := why_hidden():
        return Hardware(usable_cpus(), free, gpus_hidden=hidden)
    reading = GpuWatcher().read(_NVML_PATIENCE_S)
    problem = reading.problem
    if problem and "Driver Not Loaded" in problem and not _card_on_bus():
        problem = None  # The library is installed on a machine that has no card.
    elif not problem and not reading.gpus and _card_on_bus():
        problem = "the NVIDIA driver is missing or does not see the card"
    gpus = visible(reading.gpus)
    if not gpus and any(gpu.mig_mode for gpu in reading.gpus):
        hidden = "the GPU is in MIG mode, and no slice of it is visible"
    return Hardware(usable_cpus(), free, gpus, problem, hidden)


def _card_on_bus() -> bool:
    for device in Path("/sys/bus/pci/devices").glob("*"):
        try:
            vendor, kind = (device / "vendor").read_text(), (device / "class").read_text()
        except OSError:
            continue
        if vendor.strip() == "0x10de" and kind.startswith("0x03"):
            return True
    return False
