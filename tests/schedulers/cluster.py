"""For tests against the real Slurm of `.ci/slurm-local`."""

import os
import shlex
import subprocess

import pytest

from tests.driver import COMMAND, until

# Only ever the throw-away cluster: these tests take nodes down.
needs_slurm = [
    pytest.mark.skipif("AZSUP_TEST_SLURM" not in os.environ, reason="needs .ci/slurm-local"),
    pytest.mark.usefixtures("empty_cluster"),
]


def slurm(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout.strip()


def job_state(job):
    return slurm("squeue", "-h", "-t", "all", "-j", job, "-o", "%T")


def cancel_all_jobs():
    slurm("scancel", "--user=root")
    until(lambda: not slurm("squeue", "-h"))


SAVES = """
    import azsup, signal, sys, time
    heard = []
    signal.signal(signal.SIGTERM, lambda *_: heard.append(time.monotonic()))
    print("resumed" if azsup.last_checkpoint() else "fresh")
    while not heard or time.monotonic() < heard[0] + 2:
        time.sleep(0.05)
    azsup.saved(__file__)
    print(f"saved after {len(heard)} signal")
"""
SAVED = "saved after 1 signal"


def preempt(_job):
    slurm("sbatch", "-p", "urgent", "-N2", "--exclusive", "-o", "/dev/null", "--wrap", "true")


def requeue(job):
    slurm("scontrol", "requeue", job)


def warn(job):
    slurm("scancel", "--signal=USR1", "--batch", job)


def own_job(azsup, *lines):
    """Submit a script of the user's own. `RUN` stands for azsup's command."""
    run = shlex.join([*COMMAND, "run"])
    command = shlex.join(azsup.script(SAVES))
    body = "\n".join(lines).replace("RUN", run).replace("TRAIN", command)
    (azsup.cwd / "job.sh").write_text(f"#!/bin/bash\n#SBATCH --open-mode=append\n{body}\n")
    return resubmit(azsup)


def resubmit(azsup):
    options = ["--parsable", f"--chdir={azsup.cwd}", "--output=job.log"]
    return slurm("sbatch", *options, str(azsup.cwd / "job.sh"))


def job_log(azsup):
    return (azsup.cwd / "job.log").read_text()
