"""From `--queue`, `--gpus`, `--slurm` and the like to where and how a run is started."""

import shlex
import sys

from azsup.errors import UserError
from azsup.runs.spec import Placement, Spec
from azsup.schedulers.base import Needs, Where
from azsup.schedulers.queue import placing as queue
from azsup.schedulers.slurm import in_job
from azsup.schedulers.slurm import placing as slurm

__all__ = ["Needs", "Where", "place", "trainer_command", "when_followed"]


def place(where: Where, needs: Needs) -> tuple[Placement, list[str]]:
    """The placement, and notes on what was chosen."""
    if not where.slurm and (where.sbatch or where.nodes > 1):
        raise UserError("--sbatch and --nodes are for a Slurm job. Add --slurm")
    if where.gpus is not None and not (0.01 <= where.gpus < 1 or where.gpus % 1 == 0):
        raise UserError(
            f"--gpus {where.gpus:g} is neither a number of GPUs nor a share of one. "
            "Give a whole number, or from 0.01 to 0.99"
        )
    if where.slurm:
        return slurm.place(where, needs)
    return queue.place(where, needs) if where.queues else (Placement(after=where.after), [])


def trainer_command(name: str, ranks: int, nodes: int) -> list[str]:
    alone = [sys.executable, "-P", "-m", "azsup.trainer", name, "--supervised"]
    ranked = [f"--nnodes={nodes}", f"--nproc-per-node={ranks}", "--no-python", *alone]
    if nodes > 1:
        return slurm.across_nodes(sys.executable, nodes, ranked)
    if ranks > 1:
        torchrun = [sys.executable, "-P", "-m", "torch.distributed.run"]
        return [*torchrun, "--standalone", "--local-addr=127.0.0.1", *ranked]
    return alone


def when_followed(spec: Spec, followed: bool) -> tuple[Spec, list[str]]:
    """A run that a Slurm script starts and waits for belongs to that script's job."""
    placement = spec.placement
    if followed and not placement.waits and in_job.enclosing_job():
        return in_job.in_this_job(spec), in_job.advice()
    if placement.in_job:
        raise UserError(
            f'run "{spec.name}" ran inside your own Slurm job, and should not go on here. '
            f"Submit a script that has: azsup resume {shlex.quote(spec.name)} --follow"
        )
    return spec, []
