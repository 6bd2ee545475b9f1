"""Where a keeper runs: straight on this machine, or behind its queue."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from azsup.hardware.gpus import GpuWatcher, visible
from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Cause, Snapshot
from azsup.runs.spec import Spec
from azsup.schedulers.queue import Line, is_free, preferring

_NEAR_THE_HEAD = 3


@dataclass(frozen=True)
class Grant:
    """What an attempt is given to run on."""

    variables: dict[str, str] = field(default_factory=dict)
    cpus: list[int] = field(default_factory=list)
    locks: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Wait:
    what: str
    soon: bool


@dataclass(frozen=True)
class Interruption:
    """The site wants its machine back."""

    message: str
    cause: Cause | None  # If the run cannot go on later. None: it was cancelled on purpose.
    signalled: bool = False  # The attempt's processes have had SIGTERM already.


class Site:
    """This machine, with nothing to wait for."""

    can_freeze = True
    signalled = False  # The keeper has had SIGTERM.

    def __init__(self, folder: RunFolder) -> None:
        self.attempt_lock: Path = folder.attempt_lock

    def admit(self) -> Grant | Wait:
        return Grant()

    def vacate(self) -> None:
        """Give up what was granted, and any place in a line."""

    def wants_stop(self) -> bool:
        return self.signalled

    def interruption(self) -> Interruption | None:
        return None

    def requeue(self) -> str | None:
        """Arrange to be started again after an interruption. Returns why not, if it cannot."""
        return "there is no scheduler"

    def close(self) -> None:
        """The keeper is about to exit."""


class QueueSite(Site):
    def __init__(
        self, folder: RunFolder, spec: Spec, snapshot: Snapshot, environment: Mapping[str, str]
    ) -> None:
        super().__init__(folder)
        self._placement, self._snapshot, self._environment = spec.placement, snapshot, environment
        self._kind = "gpu" if spec.placement.gpus else "cpu"
        self._line = Line(self._kind, snapshot.submitted, folder.path)
        self._gpus = GpuWatcher()

    def admit(self) -> Grant | Wait:
        line, count = self._line, self._placement.gpus or self._placement.cpus or 1
        # Claims are kept through a back-off, so a retry runs where the last attempt did.
        if not line.claims:
            line.join()
            if ahead := line.ahead(_NEAR_THE_HEAD):
                return Wait("the runs before it", soon=ahead < _NEAR_THE_HEAD)
            if not line.claim(preferring(self._snapshot.claims, self._candidates()), count):
                return Wait(f"{count} free {self._kind.upper()}{'s' * (count > 1)}", soon=True)
            line.leave()
        names = self._snapshot.claims = list(line.claims)
        if self._kind == "gpu":
            return Grant({"CUDA_VISIBLE_DEVICES": ",".join(names)}, [], list(line.claims.values()))
        return Grant(
            {"CUDA_VISIBLE_DEVICES": ""}, [int(n) for n in names], list(line.claims.values())
        )

    def _candidates(self) -> list[str]:
        if self._kind == "cpu":
            return [str(cpu) for cpu in self._placement.cpu_slots]
        gpus = visible(self._gpus.read(wait_s=0.5).gpus, self._environment)
        return [gpu.uuid for gpu in gpus if gpu.uuid and is_free(gpu)]

    def vacate(self) -> None:
        self._line.leave()
        self._line.release()
