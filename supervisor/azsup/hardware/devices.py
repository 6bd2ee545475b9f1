"""A GPU as plain values. None is unknown."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GpuProcess:
    pid: int  # In a container this is the host's pid: show it, never signal it.
    used_bytes: int | None = None


@dataclass(frozen=True)
class Gpu:
    """A card, or a MIG slice of one."""

    index: int  # NVML's, as nvidia-smi shows it; CUDA's may differ. Slices follow the last card.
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
    unified_memory: bool = False
    """Total and free memory are then the host's, and used is what the GPU's processes hold."""
    mig_mode: bool = False
    """Nothing can run on such a card as a whole, only on its slices."""
    slice_of: int | None = None
    """For a MIG slice, its card's index."""
    problem: str | None = None
    """Why it cannot be used, such as "GPU is lost"."""

    @property
    def label(self) -> str:
        return self.name or f"GPU {self.index}"


@dataclass(frozen=True)
class GpuReading:
    gpus: tuple[Gpu, ...] = ()
    problem: str | None = None  # Why the GPUs are unknown. None with no GPUs means there are none.
    driver: str | None = None
    failure: str | None = None
    """What has broken since the watcher's first good reading: the driver, or a card."""
