"""Starting an attempt under its shim, and reading what the shim has recorded."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass

from azsup.hardware import processes
from azsup.keeper.process import shim
from azsup.keeper.process.environment import for_attempt
from azsup.keeper.process.stopping import KILL_AFTER_S
from azsup.runs import files
from azsup.runs.folder import RunFolder
from azsup.runs.records import salvage
from azsup.runs.snapshot import Attempt
from azsup.runs.spec import Spec
from azsup.schedulers.base import Allocation


@dataclass(frozen=True)
class ShimRecord:
    shim: int | None = None
    trainer: int | None = None
    status: int | None = None  # Negative for a signal.
    exited: float | None = None  # On the monotonic clock.
    not_started: str | None = None
    complete: bool = False  # Every process of the attempt is gone.


def read_record(folder: RunFolder, attempt: Attempt) -> ShimRecord:
    lines, _ = files.read_from(folder.attempt_file(attempt.number), 0, 1 << 13)
    return salvage(ShimRecord, {key: value for line in lines for key, value in line.items()})


def identify(attempt: Attempt, record: ShimRecord) -> None:
    """Turn recorded pids into identities. Only while the attempt's lock shows its shim alive."""
    if attempt.shim is None and record.shim and (found := processes.look(record.shim)):
        attempt.shim = found.identity
    if attempt.trainer is None and record.trainer and record.status is None:
        found = processes.look(record.trainer)
        if found and found.parent == record.shim:
            attempt.trainer = found.identity


def start_shim(
    folder: RunFolder,
    spec: Spec,
    attempt: Attempt,
    base: Mapping[str, str],
    allocation: Allocation,
    lock: int,
) -> "subprocess.Popen[bytes]":
    """The shim inherits `lock`, so there is no moment at which a second attempt could start."""
    environment = for_attempt(base, folder.path, attempt.token, spec)
    command = spec.command + (spec.policy.resume_args if attempt.number > 1 else [])
    records = folder.attempt_file(attempt.number)
    folder.with_reserve(lambda: files.append(records, {"attempt": attempt.number}))
    job = {
        "executable": spec.origin.executable,
        "command": command,
        "cwd": spec.origin.cwd,
        "environment": environment | allocation.variables,
        "cpus": allocation.cpus,
        "output": str(folder.output_dir),
        "records": str(records),
        "linger_s": spec.policy.grace_s + 2 * KILL_AFTER_S,
    }
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", os.path.abspath(shim.__file__), folder.name],
        stdin=subprocess.PIPE,
        env=environment,  # Where a later keeper finds the variables that are not recorded.
        pass_fds=[lock, *allocation.locks],
        start_new_session=True,
    )
    if found := processes.look(process.pid):
        attempt.shim = found.identity
    assert process.stdin is not None
    with process.stdin:
        process.stdin.write(json.dumps(job).encode())
    return process
