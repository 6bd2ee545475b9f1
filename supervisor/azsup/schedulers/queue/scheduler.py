"""A run behind this machine's queue."""

from collections.abc import Mapping

from azsup.hardware.gpus import GpuWatcher, visible
from azsup.runs.snapshot import Snapshot
from azsup.schedulers.base import Allocation, Scheduler, Wait
from azsup.schedulers.queue.tickets import Line, is_free, preferring


class QueueScheduler(Scheduler):
    def enter(self, environment: Mapping[str, str]) -> bool:
        self._placement, self._environment = self.spec.placement, environment
        self._kind = "gpu" if self._placement.gpus else "cpu"
        self._line = Line(self._kind, self.folder.read_snapshot().submitted, self.folder.path)
        self._gpus = GpuWatcher()
        return True

    def admit(self, snapshot: Snapshot) -> Allocation | Wait:
        line, count = self._line, self._placement.gpus or self._placement.cpus or 1
        # Claims are kept through a back-off, so a retry runs where the last attempt did.
        if not line.claims:
            line.join()
            if line.ahead(1):
                return Wait("the runs before it")
            if not line.claim(preferring(snapshot.claims, self._candidates()), count):
                return Wait(f"{count} free {self._kind.upper()}{'s' * (count > 1)}")
            line.leave()
        names, held = list(line.claims), list(line.claims.values())
        if self._kind == "gpu":
            return Allocation({"CUDA_VISIBLE_DEVICES": ",".join(names)}, [], names, held)
        return Allocation({"CUDA_VISIBLE_DEVICES": ""}, [int(n) for n in names], names, held)

    def _candidates(self) -> list[str]:
        if self._kind == "cpu":
            return [str(cpu) for cpu in self._placement.cpu_slots]
        gpus = visible(self._gpus.read(wait_s=0.5).gpus, self._environment)
        return [gpu.uuid for gpu in gpus if gpu.uuid and is_free(gpu)]

    def vacate(self) -> None:
        self._line.leave()
        self._line.release()
