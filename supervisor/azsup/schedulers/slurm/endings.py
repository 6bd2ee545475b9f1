"""The ways in which Slurm ends a job. `docs/causes.md` lists them."""

import re
from dataclasses import dataclass

from azsup.runs.snapshot import Cause
from azsup.schedulers.base import Interruption


@dataclass(frozen=True)
class JobEnding:
    kind: str
    message: str
    fix: str
    states: tuple[str, ...] = ()  # Of a job that ended this way.
    words: str | None = None  # In the line that Slurm logs as it signals the job.

    def is_of(self, cause: Cause) -> bool:
        return cause.kind == self.kind and cause.fix == self.fix

    def cause(self, job: str, *evidence: str) -> Cause:
        return Cause(self.kind, self.message.format(job=job), self.fix, list(evidence))


ENDINGS = (
    TIME_LIMIT := JobEnding(
        "timeout",
        "Slurm job {job} reached its time limit",
        "Resume it. A run that reports checkpoints, or has --resume-args, is requeued by itself",
        ("TIMEOUT", "DEADLINE"),
        "TIME LIMIT",
    ),
    PREEMPTED := JobEnding(
        "preempted",
        "Slurm job {job} was preempted",
        "Resume it to submit it again",
        ("PREEMPTED",),
        "PREEMPTION",
    ),
    REQUEUED := JobEnding(
        "preempted", "Slurm job {job} was requeued", "Resume it to submit it again", (), "REQUEUE"
    ),
    NODE_FAILURE := JobEnding(
        "node_failure",
        "the node of Slurm job {job} failed",
        "Resume it to submit it again. sinfo -R says what is wrong with the node",
        ("NODE_FAIL", "BOOT_FAIL"),
        "NODE FAILURE",
    ),
    JobEnding(
        "host_oom",
        "Slurm job {job} ran out of memory",
        "Ask for more, with sbatch's --mem, or use fewer workers",
        ("OUT_OF_MEMORY",),
    ),
)


def ended_by_slurm(log: str, job: str) -> Interruption | None:
    """From the line that Slurm writes to a job's output as it signals it.

    That line lasts, while `squeue` says only COMPLETING at the time and soon forgets the job.
    """
    found = re.findall(rf"\*\*\* JOB {job} ON \S+ (?:CANCELLED|FAILED).*\*\*\*", log)
    if not found:
        return None
    for ending in ENDINGS:
        if ending.words and ending.words in found[-1]:
            cause = ending.cause(job, found[-1])
            return Interruption(cause.message, cause, signalled=True)
    return Interruption(cancelled(job), None, signalled=True)


def cancelled(job: str) -> str:
    return f"Slurm job {job} was cancelled with scancel"
