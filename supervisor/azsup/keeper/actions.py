"""What a transition asks the keeper's loop to do, in order."""

import enum
from dataclasses import dataclass, field
from typing import Any

from azsup.runs.snapshot import Cause
from azsup.schedulers.base import Allocation


class Do(enum.Enum):
    PUBLISH = "write the snapshot now, before an action that a new keeper must know of"
    ADMIT = "ask the scheduler for an allocation"
    VACATE = "give the allocation up"
    REQUEUE = "ask the scheduler to start the run again"
    FREEZE = "stop every process"
    THAW = "let every process go on"
    ASK = "ask the processes that train to save and exit"
    TERMINATE = "send SIGTERM to every process"
    KILL = "send SIGKILL to every process"


@dataclass(frozen=True)
class Start:
    allocation: Allocation


@dataclass(frozen=True)
class Lower:
    """Halve the lowerable settings for the next attempt."""

    cause: Cause


@dataclass(frozen=True)
class Journal:
    event: str
    text: str
    facts: dict[str, Any] = field(default_factory=dict)


Action = Do | Start | Lower | Journal
