"""Slurm's commands, and what their answers mean."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from azsup.runs import files
from azsup.runs.home import runs_dir
from azsup.runs.records import decode

_FRESH_S = 3.0
_FAILURE_FRESH_S = 15.0
_QUERY_PATIENCE_S = 4.0
_ACTION_PATIENCE_S = 60.0

WAITING = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD")
OVER = (
    *("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED"),
    *("OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE"),
)


class SlurmError(Exception):
    pass


def _call(
    command: Sequence[str],
    patience_s: float = _ACTION_PATIENCE_S,
    script: str = "",
    environment: Mapping[str, str] | None = None,
) -> str:
    # A user's defaults, such as SQUEUE_PARTITION, would hide jobs or change the answer's form.
    plain = {
        k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_", "SINFO_"))
    }
    try:
        done = subprocess.run(
            command,
            input=os.fsencode(script),
            capture_output=True,
            timeout=patience_s,
            env=environment or plain,
        )
    except FileNotFoundError:
        raise SlurmError(f"{command[0]} is not on PATH; is this a login node?") from None
    except subprocess.TimeoutExpired:
        raise SlurmError(
            f"{command[0]} got no answer from the controller in {patience_s:.0f} s"
        ) from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        raise SlurmError("; ".join(lines[-4:]) or f"{command[0]} failed")
    return done.stdout.decode(errors="replace")


def submit(options: Sequence[str], script: str, environment: Mapping[str, str]) -> str:
    """Returns the job's id."""
    answer = _call(["sbatch", "--parsable", *options], script=script, environment=environment)
    if not (found := re.search(r"^\d+", answer, re.M)):
        raise SlurmError(f"sbatch gave no job id: {answer.strip()[:200]}")
    return found[0]


def cancel(job: str) -> None:
    _call(["scancel", job], _QUERY_PATIENCE_S)


def step_of(srun_pid: int, job: str | None) -> tuple[str, int] | None:
    """The id of the step that an `srun` on this machine runs, and its number of nodes."""
    host = os.uname().nodename.partition(".")[0]
    for line in _call(["scontrol", "--oneliner", "show", "step", *filter(None, [job])]).split("\n"):
        facts = dict(re.findall(r"\b(StepId|Nodes|SrunHost:Pid)=(\S+)", line))
        name, _, pid = facts.get("SrunHost:Pid", "").rpartition(":")
        if (name.partition(".")[0], pid) == (host, str(srun_pid)) and facts["Nodes"].isdecimal():
            return facts["StepId"], int(facts["Nodes"])
    return None


def signal_step(step: str, name: str) -> None:
    _call(["scancel", f"--signal={name}", step])


def requeue(job: str) -> None:
    _call(["scontrol", "requeue", job], patience_s=20)


@dataclass(frozen=True)
class Nodes:
    """The most that one node offers."""

    cpus: int
    memory_mb: int
    has_gpus: bool


def largest_node() -> Nodes:
    answer = _call(["sinfo", "--noheader", "--exact", "--format=%c %m %G"], patience_s=15)
    rows = re.findall(r"^(\d+)\+? (\d+)\+? (.*)$", answer, re.M)
    if not rows:
        raise SlurmError("sinfo lists no nodes")
    cpus, memory = (max(int(row[column]) for row in rows) for column in (0, 1))
    return Nodes(cpus, memory, any("gpu" in row[2] for row in rows))


@dataclass(frozen=True)
class Allocation:
    limit_s: float | None
    left_s: float | None
    preempted: bool


def allocation(job: str) -> Allocation:
    """For a keeper, about its own job."""
    answer = _call(["scontrol", "show", "job", job], _QUERY_PATIENCE_S)
    facts = dict(re.findall(r"\b(RunTime|TimeLimit|PreemptTime)=(\S+)", answer))
    limit_s, used_s = parse_time(facts.get("TimeLimit", "")), parse_time(facts.get("RunTime", ""))
    left_s = None if limit_s is None else limit_s - (used_s or 0)
    return Allocation(limit_s, left_s, facts.get("PreemptTime", "None") != "None")


def parse_time(text: str) -> float | None:
    """Seconds in `1-02:03:04`; None for UNLIMITED and the like."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):(\d+)", text)
    parts = zip(found.groups(0), (86400, 3600, 60, 1), strict=True) if found else None
    return None if parts is None else sum(int(count) * unit for count, unit in parts)


@dataclass(frozen=True)
class Jobs:
    asked: float = 0.0
    states: dict[str, list[str]] = field(default_factory=dict)  # id: [state, reason]
    problem: str | None = None


def my_jobs() -> Jobs:
    """All of the user's jobs, from one call that every azsup command shares for a few seconds."""
    cache = runs_dir().with_name("slurm-jobs.json")
    content = files.read(cache)
    jobs = decode(Jobs, content) if isinstance(content, dict) else Jobs()
    if 0 <= time.time() - jobs.asked < (_FAILURE_FRESH_S if jobs.problem else _FRESH_S):
        return jobs
    asked = time.time()
    command = ["squeue", "--all", "--noheader", "--states=all", f"--user={os.getuid()}"]
    try:
        answer = _call([*command, "--format=%A|%T|%r"], _QUERY_PATIENCE_S)
    except SlurmError as error:
        jobs = Jobs(time.time(), problem=str(error))
    else:
        rows = re.findall(r"^(\d+)\|(\w+)\|(.*)$", answer, re.M)
        jobs = Jobs(asked, {job: [state, reason] for job, state, reason in rows})
    with contextlib.suppress(OSError):
        files.replace(cache, jobs)
    return jobs
