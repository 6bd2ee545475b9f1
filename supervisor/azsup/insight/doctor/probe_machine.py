"""Probes of the machine: `python -m azsup.insight.doctor.probe_machine NAME` prints JSON."""

import json
import os
import resource
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any


def gpus() -> dict[str, Any]:
    from azsup.hardware.gpus import GpuWatcher
    from azsup.hardware.machine import read_hardware

    hardware = read_hardware()
    reading = GpuWatcher().read(0.0 if hardware.gpu_problem else 3.0)
    return {
        "gpus": [asdict(gpu) for gpu in hardware.gpus],
        "problem": hardware.gpu_problem,
        "hidden": hardware.gpus_hidden,
        "driver": reading.driver,
        "installed": len(reading.gpus),
        "visible_devices": os.environ.get("CUDA_VISIBLE_DEVICES"),
    }


def profile() -> dict[str, Any]:
    from azsup.hardware.machine import read_hardware
    from azsup.settings.profiles import load_profile, pick_profile

    name, why = pick_profile(read_hardware())
    load_profile(name)  # A user's file may hide it, and be broken.
    return {"name": name, "why": why}


def host() -> dict[str, Any]:
    import psutil

    from azsup.hardware import cgroups
    from azsup.hardware.machine import usable_cpus

    memory, limit = psutil.virtual_memory(), cgroups.memory_limit()
    headroom = limit.headroom_bytes() if limit else None
    files, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    return {
        "cpus": usable_cpus(),
        "cores": os.cpu_count(),
        "quota": cgroups.cpu_quota(),
        "omp_threads": os.environ.get("OMP_NUM_THREADS"),
        "memory_bytes": min(memory.total, limit.limit_bytes if limit else memory.total),
        "free_bytes": min(memory.available, memory.available if headroom is None else headroom),
        "files": None if files == resource.RLIM_INFINITY else files,
        "most_files": None if most_files == resource.RLIM_INFINITY else most_files,
    }


def _space(folder: Path) -> dict[str, Any]:
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    facts = {"path": str(folder), "free_bytes": shutil.disk_usage(nearest).free}
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(b"0")
    except OSError as error:
        return facts | {"unwritable": error.strerror}
    return facts | {"unwritable": None}


def shm() -> dict[str, Any]:
    return _space(Path("/dev/shm"))


def disk() -> dict[str, Any]:
    from azsup.runs.home import runs_dir

    return _space(runs_dir())


def logout() -> dict[str, Any]:
    from azsup.schedulers.logout import logout_kills, scope_prefix

    return {"kills": logout_kills(), "escapes": bool(scope_prefix())}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
