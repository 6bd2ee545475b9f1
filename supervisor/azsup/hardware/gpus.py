"""Which GPUs there are and which a process may use. NVML may be missing, mismatched or hung."""

import ctypes
import os
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from azsup.hardware.devices import Gpu, GpuProcess, GpuReading

__all__ = ["Gpu", "GpuProcess", "GpuReading", "GpuWatcher", "visible", "why_hidden"]

_STALE_AFTER_S = 5.0
_SLURM_GRANTS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")


class GpuWatcher:
    """Reads NVML in a daemon thread, so that a hung call blocks neither its caller nor exit."""

    def __init__(self) -> None:
        self._reading = GpuReading(problem="NVML has not answered yet")
        self._asked_at: float | None = None
        self._answered = threading.Event()
        self._started = self._missing = False
        self._working: set[int] = set()  # The cards that have ever been read without a problem.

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
            return self._with_failure(GpuReading(problem="NVML does not answer"))
        else:
            wait_s = 0.0  # It was already too slow for the last caller.
        self._answered.wait(wait_s)
        return self._reading

    def _refresh(self) -> None:
        try:
            reading = self._ask()
        except Exception as error:  # pynvml raises more than NVMLError on odd drivers.
            reading = GpuReading(problem=f"NVML: {error}")
            self._started = False  # A driver that is loaded again needs a new start.
        self._working = self._working | _working_cards(reading)
        self._reading = self._with_failure(reading)
        self._asked_at = None
        self._answered.set()

    def _ask(self) -> GpuReading:
        if not self._started:
            try:
                ctypes.CDLL("libnvidia-ml.so.1")
            except OSError:
                self._missing = True  # And the bindings, megabytes of them, stay unloaded.
                return GpuReading()
        from azsup.hardware import nvml

        if not self._started:
            nvml.start()
            self._started = True
        return nvml.read_all()

    def _with_failure(self, reading: GpuReading) -> GpuReading:
        if not (lost := self._working - _working_cards(reading)):
            return reading
        problems = {gpu.index: gpu.problem for gpu in reading.gpus}
        each = (f"GPU {n}: {problems.get(n) or 'no longer listed'}" for n in sorted(lost))
        return replace(reading, failure=reading.problem or "; ".join(each))


def _working_cards(reading: GpuReading) -> set[int]:
    return {gpu.index for gpu in reading.gpus if gpu.slice_of is None and not gpu.problem}


def why_hidden(environment: Mapping[str, str] = os.environ) -> str | None:
    """Why a process with these variables has no GPU, whatever the machine has."""
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    if "SLURM_JOB_ID" in environment and listed in (None, "", "NoDevFiles"):
        granted = (environment.get(name) for name in _SLURM_GRANTS)
        # The first two list indices, so only in the last does 0 mean none.
        if not any(granted) or environment.get("SLURM_GPUS_ON_NODE") == "0":
            return "Slurm granted this job no GPU"
    if listed is not None and listed.strip() in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    return None


def visible(gpus: Sequence[Gpu], environment: Mapping[str, str] = os.environ) -> tuple[Gpu, ...]:
    """What a process with these variables may use, in CUDA's order: whole cards and MIG slices.

    UUIDs are exact. Numbers are exact under `CUDA_DEVICE_ORDER=PCI_BUS_ID` or with like cards;
    otherwise CUDA puts the fastest first, estimated here from capability and memory.
    """
    if why_hidden(environment):
        return ()
    cards = [gpu for gpu in gpus if gpu.slice_of is None]
    slices = [gpu for gpu in gpus if gpu.slice_of is not None]
    if environment.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" and cards:
        fastest = max(cards, key=lambda gpu: (gpu.capability or (0, 0), gpu.total_bytes or 0))
        cards.sort(key=lambda gpu: gpu is not fastest)
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    if listed is None:  # Where there is a slice, CUDA takes it and not a whole card.
        return (*slices, *(card for card in cards if not card.mig_mode))
    named: list[Gpu] = []
    for word in (word.strip() for word in listed.split(",")):
        if word.isdecimal():
            matches = cards[int(word) : int(word) + 1]
        elif word.startswith("MIG-") and not slices:  # NVML may not list them without privileges.
            matches = [Gpu(len(gpus) + len(named), uuid=word, name="MIG slice")]
        else:
            matches = [gpu for gpu in gpus if word and (gpu.uuid or "").startswith(word)]
        if len(matches) != 1 or matches[0] in named:
            break  # CUDA also ignores everything from the first bad entry on.
        named.append(matches[0])
    parts = ([s for s in slices if s.slice_of == g.index] if g.mig_mode else [g] for g in named)
    return tuple(dict.fromkeys(gpu for part in parts for gpu in part))
