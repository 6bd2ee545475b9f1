"""GPU readings from NVML, which may be missing, mismatched, partial or hung."""

import ctypes
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_THROTTLE_BITS = {"power": 0x4 | 0x80, "thermal": 0x20 | 0x40, "hardware": 0x8}
_STALE_AFTER_S = 5.0


@dataclass(frozen=True)
class GpuProcess:
    pid: int  # In a container this is the host's pid: show it, never signal it.
    used_bytes: int | None = None


@dataclass(frozen=True)
class Gpu:
    index: int  # NVML's, as nvidia-smi shows it; CUDA's may differ.
    uuid: str | None = None
    name: str | None = None
    total_bytes: int | None = None
    used_bytes: int | None = None
    free_bytes: int | None = None
    util_percent: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    capability: tuple[int, int] | None = None
    throttled: tuple[str, ...] | None = None
    processes: tuple[GpuProcess, ...] | None = None


@dataclass(frozen=True)
class GpuReading:
    gpus: tuple[Gpu, ...] = ()
    problem: str | None = None  # Why the GPUs are unknown. None with no GPUs means there are none.
    driver: str | None = None


class GpuWatcher:
    """Reads NVML in a daemon thread, so that a hung call blocks neither its caller nor exit."""

    def __init__(self) -> None:
        self._reading = GpuReading(problem="NVML has not answered yet")
        self._asked_at: float | None = None
        self._answered = threading.Event()
        self._nvml: Any = None
        self._missing = False

    def read(self, wait_s: float = 0.0) -> GpuReading:
        """Ask for a new reading, wait up to `wait_s` for it, and return the newest one."""
        if self._missing:
            return self._reading
        asked_at = self._asked_at
        if asked_at is None:
            self._asked_at = time.monotonic()
            self._answered.clear()
            threading.Thread(target=self._refresh, name="nvml", daemon=True).start()
        elif time.monotonic() - asked_at > _STALE_AFTER_S:
            return GpuReading(problem="NVML does not answer")
        else:
            wait_s = 0.0  # It was already too slow for the last caller.
        self._answered.wait(wait_s)
        return self._reading

    def _refresh(self) -> None:
        try:
            self._reading = self._ask()
        except Exception as error:  # pynvml raises more than NVMLError on odd drivers.
            self._reading = GpuReading(problem=f"NVML: {error}")
        self._answered.set()
        self._asked_at = None

    def _ask(self) -> GpuReading:
        if self._nvml is None:
            try:
                ctypes.CDLL("libnvidia-ml.so.1")
            except OSError:
                self._missing = True  # And the bindings, megabytes of them, stay unloaded.
                return GpuReading()
            import pynvml

            pynvml.nvmlInit()
            self._nvml = pynvml
        nvml = self._nvml
        gpus = tuple(_read_gpu(nvml, index) for index in range(nvml.nvmlDeviceGetCount()))
        return GpuReading(gpus, driver=_optional(nvml, nvml.nvmlSystemGetDriverVersion))


def _optional(nvml: Any, call: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return call(*arguments)
    except (nvml.NVMLError, UnicodeDecodeError):
        return None


def _read_gpu(nvml: Any, index: int) -> Gpu:
    handle = _optional(nvml, nvml.nvmlDeviceGetHandleByIndex, index)
    if handle is None:
        return Gpu(index)

    def get(what: str, *arguments: Any) -> Any:
        return _optional(nvml, getattr(nvml, f"nvmlDeviceGet{what}"), handle, *arguments)

    def watts(what: str) -> float | None:
        milliwatts = get(what)
        return None if milliwatts is None else milliwatts / 1000

    memory, rates = get("MemoryInfo"), get("UtilizationRates")
    reasons, running = get("CurrentClocksThrottleReasons"), get("ComputeRunningProcesses")
    return Gpu(
        index=index,
        uuid=get("UUID"),
        name=get("Name"),
        total_bytes=memory and memory.total,
        used_bytes=memory and memory.used,
        free_bytes=memory and memory.free,
        util_percent=rates and rates.gpu,
        temperature_c=get("Temperature", nvml.NVML_TEMPERATURE_GPU),
        power_w=watts("PowerUsage"),
        power_limit_w=watts("EnforcedPowerLimit"),
        capability=get("CudaComputeCapability"),
        throttled=None
        if reasons is None
        else tuple(name for name, bits in _THROTTLE_BITS.items() if reasons & bits),
        processes=None
        if running is None
        else tuple(GpuProcess(each.pid, each.usedGpuMemory) for each in running),
    )


def visible(gpus: Sequence[Gpu], environment: Mapping[str, str] = os.environ) -> tuple[Gpu, ...]:
    """The GPUs that CUDA would offer, in its order, under `CUDA_VISIBLE_DEVICES`.

    UUIDs are exact. Numbers are exact under `CUDA_DEVICE_ORDER=PCI_BUS_ID` or with like cards;
    otherwise CUDA puts the fastest first, estimated here from capability and memory.
    """
    ordered = list(gpus)
    if environment.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" and ordered:
        fastest = max(ordered, key=lambda gpu: (gpu.capability or (0, 0), gpu.total_bytes or 0))
        ordered.sort(key=lambda gpu: gpu is not fastest)
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return tuple(ordered)
    chosen: list[Gpu] = []
    for word in (word.strip() for word in listed.split(",")):
        if word.startswith("MIG-"):  # A slice: its size and load are not the card's.
            return (*chosen, Gpu(len(chosen), uuid=word, name="MIG instance"))
        if word.isdecimal():
            matches = ordered[int(word) : int(word) + 1]
        else:
            matches = [gpu for gpu in ordered if word and (gpu.uuid or "").startswith(word)]
        if len(matches) != 1 or matches[0] in chosen:
            break  # CUDA also ignores everything from the first bad entry on.
        chosen.append(matches[0])
    return tuple(chosen)
