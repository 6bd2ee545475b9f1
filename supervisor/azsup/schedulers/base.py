"""The interface of a scheduler, and the simplest one: this machine, with nothing to wait for."""

import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from azsup.runs.folder import RunFolder
from azsup.runs.snapshot import Cause, Snapshot
from azsup.runs.spec import Spec


@dataclass(frozen=True)
class Allocation:
    """What an attempt is given to run on."""

    variables: dict[str, str] = field(default_factory=dict)
    cpus: list[int] = field(default_factory=list)
    claims: list[str] = field(default_factory=list)  # The GPUs or CPUs that it holds, by name.
    locks: list[int] = field(default_factory=list)  # Hold the claims. The shim inherits them.
    ends_with_keeper: bool = False  # No second keeper can take the attempt over.


@dataclass(frozen=True)
class Wait:
    what: str


@dataclass(frozen=True)
class Interruption:
    """The scheduler wants its machine back."""

    message: str
    cause: Cause | None  # If the run cannot go on later. None: it was cancelled on purpose.
    # The scheduler is already ending the job, and has sent SIGTERM to the tasks of any srun.
    begun: bool = False
    signalled: bool = False  # The attempt's other processes have had that SIGTERM too.


class Scheduler:
    """One run's dealings with its scheduler."""

    remote = False  # The run may be on other machines, so its pids and locks mean nothing here.
    can_freeze = True

    def __init__(self, folder: RunFolder, spec: Spec) -> None:
        self.folder, self.spec = folder, spec
        self.attempt_lock: Path = folder.attempt_lock
        self.stop_wanted = False

    # What the run's keeper calls.

    def enter(self, environment: Mapping[str, str]) -> bool:
        """A keeper has started with these variables. False if it is not the run's, and must go."""
        return True

    def hear(self, number: int) -> None:
        """The keeper has had this signal."""
        self.stop_wanted |= number in (signal.SIGTERM, signal.SIGINT)

    def admit(self, snapshot: Snapshot) -> Allocation | Wait:
        return Allocation()

    def tend(self, snapshot: Snapshot) -> bool:
        """After each tick. False if the run can go on waiting without a keeper."""
        return True

    def enlarge(self) -> str | None:
        """The attempt ran out of GPU memory. If the next will be given more, says how much."""
        return None

    def vacate(self) -> None:
        """Give up the allocation."""

    def interruption(self) -> Interruption | None:
        return None

    def requeue(self) -> str | None:
        """Arrange to be started again after an interruption. Returns why not, if it cannot."""
        return "there is no scheduler"

    def lost_attempt(self) -> Cause:
        """Why the run is started anew while its last attempt was never seen to end."""
        return Cause("lost", "its processes were ended from outside")

    def close(self) -> None:
        """The keeper is about to exit, and has let go of its lock."""
