"""Working out what a new run will be. Nothing is started or written here."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from azsup.client.link import ATTEMPT_VARIABLE
from azsup.errors import UserError
from azsup.keeper.process.environment import callers_environment
from azsup.launch.origin import record_origin
from azsup.runs.spec import Placement, Policy, Spec
from azsup.schedulers.logout import logout_warning
from azsup.schedulers.placing import Needs, Where, place


@dataclass(frozen=True)
class Plan:
    spec: Spec  # Its name is only the stem of one, until the run is created.
    environment: dict[str, str]
    notes: list[str]  # Every choice made for the user, with its reason.
    initial_files: list[Path] = field(default_factory=list)


def plan_command(command: Sequence[str], policy: Policy, where: Where | None = None) -> Plan:
    where = where or Where()
    if where.ranks:
        raise UserError("--ranks is for a trainer. Start a command's ranks with torchrun, in it")
    return plan_placed(command, policy, *place(where, Needs()))


def plan_placed(
    command: Sequence[str], policy: Policy, placement: Placement, notes: list[str]
) -> Plan:
    environment = callers_environment()
    origin = record_origin(command[0], environment)
    script = next((word for word in command if word.endswith((".py", ".sh"))), command[0])
    stem = os.path.splitext(os.path.basename(script))[0]
    spec = Spec(stem, time.time(), list(command), policy=policy, origin=origin, placement=placement)
    warning = logout_warning() if not placement.remote else None
    if ATTEMPT_VARIABLE in os.environ and not placement.remote:
        warning = "this is started from inside another run, and will be stopped when that one ends"
    return Plan(spec, environment, [*notes, *filter(None, [warning])])
