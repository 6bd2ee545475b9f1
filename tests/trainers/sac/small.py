"""Runs that take a moment, in the test's own process."""

from azsup.trainer import Job
from azsup_trainers.common.checkpoint import Checkpoint, saved_in
from azsup_trainers.sac.settings import SacSettings
from azsup_trainers.sac.training import train

SMALL = {
    "device": "cpu",
    "precision": "fp32",
    "workers": 0,
    "hidden": 16,
    "batch_size": 16,
    "buffer_size": 2_000,
    "random_steps": 20,
    "eval_episodes": 2,
}
SMALL_PCB = {
    "env": "pcb",
    "envs": 8,
    "steps": 80,
    "updates_per_step": 0.25,
    "explore_steps": 2_000,
    "variants": 1,
    "eval_episodes": 1,
}


def job_in(folder, start_from=None, **values):
    folder.mkdir(exist_ok=True)
    return Job(SacSettings(**SMALL | values), folder, start_from)


def newest(folder):
    return Checkpoint.open(saved_in(folder)[-1])


def trained(folder, start_from=None, **values):
    """The last checkpoint."""
    train(job_in(folder, start_from, **values))
    return newest(folder)
