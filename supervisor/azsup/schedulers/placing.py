"""From `--queue`, `--gpus`, `--slurm` and the like to where and how a run is started."""

import math
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from azsup.errors import UserError
from azsup.hardware.machine import read_hardware
from azsup.runs.spec import Placement
from azsup.schedulers.slurm import commands as slurm

_MEMORY_HEADROOM = 1.5
# Each of these would run the keeper other than once, or not at all.
_NOT_FOR_US = ("--array", "-a", "--wrap", "--wait", "-W", "--test-only")
_ON_EACH_NODE = (
    'exec "$0" -P -m torch.distributed.run --node-rank "$SLURM_NODEID" '
    '--master-addr "$SLURM_LAUNCH_NODE_IPADDR" --master-port $((20000 + SLURM_JOB_ID % 10000)) "$@"'
)


@dataclass(frozen=True)
class Where:
    """As the user gave it."""

    queue: bool = False
    gpus: int | None = None
    cpus: int | None = None
    ranks: int | None = None
    slurm: bool = False
    sbatch: Sequence[str] = ()
    nodes: int = 1

    @property
    def waits(self) -> bool:
        """Whether the hardware is only known once the run starts."""
        return self.slurm or self.queue or self.gpus is not None or self.cpus is not None


@dataclass(frozen=True)
class Needs:
    """As the trainer's settings imply. Unknown for a plain command."""

    gpu: bool | None = None
    cpus: int | None = None
    memory_bytes: int | None = None
    sbatch: Sequence[str] = field(default_factory=tuple)


def place(where: Where, needs: Needs) -> tuple[Placement, list[str]]:
    """The placement, and notes on what was chosen."""
    if not where.slurm and (where.sbatch or where.nodes > 1):
        raise UserError("--sbatch and --nodes are for a Slurm job. Add --slurm")
    if where.slurm:
        return _on_slurm(where, needs)
    return _in_queue(where, needs) if where.waits else (Placement(), [])


def _in_queue(where: Where, needs: Needs) -> tuple[Placement, list[str]]:
    hardware = read_hardware()
    notes: list[str] = []
    gpus = where.gpus if where.gpus is not None else int(needs.gpu is not False and not where.cpus)
    if gpus and hardware.gpu_problem:
        raise UserError(
            f"the queue cannot tell which GPUs are free ({hardware.gpu_problem}). "
            "See azsup doctor, or queue for CPUs with --gpus 0"
        )
    if gpus and hardware.gpus:
        if gpus > len(hardware.gpus):
            raise UserError(
                f"--gpus {gpus} would wait for ever: only {len(hardware.gpus)} can be seen"
            )
        if where.cpus:
            raise UserError("here a run queues for GPUs or for CPUs. Leave out --gpus or --cpus")
        return Placement(queue=True, gpus=gpus), notes
    cpus = where.cpus or where.gpus or where.ranks or 1
    if hardware.has_gpu:
        if needs.gpu and where.gpus is None:
            raise UserError("--cpus queues for CPUs alone. Add --set device=cpu, or use --gpus")
        notes.append("it queues for CPUs alone, so the GPUs are hidden from it")
    elif where.gpus:
        notes.append(f"no GPU here, so it queues for {cpus} CPU{'s' * (cpus > 1)}")
    if cpus > hardware.cpus:
        raise UserError(f"{cpus} CPUs would never be free: only {hardware.cpus} are usable")
    allowed = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else range(hardware.cpus)
    return Placement(queue=True, cpus=cpus, cpu_slots=list(allowed[: hardware.cpus])), notes


def _on_slurm(where: Where, needs: Needs) -> tuple[Placement, list[str]]:
    given = [word for option in (*needs.sbatch, *where.sbatch) for word in _sbatch_words(option)]
    try:
        node = slurm.largest_node()
    except slurm.SlurmError as error:
        raise UserError(f"Slurm cannot be reached: {error}") from None

    def has(*prefixes: str) -> bool:
        return any(word.startswith(prefixes) for word in given)

    notes, ours = [], [f"--nodes={where.nodes}", "--ntasks-per-node=1"]
    gpus = where.gpus if where.gpus is not None else int(bool(needs.gpu and node.has_gpus))
    if gpus and not has("--gres", "--gpus", "-G"):
        ours.append(f"--gres=gpu:{gpus}")
    elif needs.gpu and not node.has_gpus:
        notes.append("this cluster lists no GPUs, so none is asked for")
    ranks = where.ranks or max(gpus, 1)
    cpus = where.cpus or (needs.cpus and min(needs.cpus * ranks, node.cpus))
    if cpus and not has("--cpus-per", "-c"):
        ours.append(f"--cpus-per-task={cpus}")
    if needs.memory_bytes and not has("--mem"):
        megabytes = math.ceil(_MEMORY_HEADROOM * needs.memory_bytes * ranks / 2**20) + 512
        if megabytes <= node.memory_mb:  # Some clusters do not count memory, and list 1 MB.
            ours.append(f"--mem={megabytes}M")
    notes.append(f"asking Slurm for: {shlex.join(ours + given)}")
    return Placement(gpus=gpus, slurm=ours + given, nodes=where.nodes), notes


def _sbatch_words(option: str) -> list[str]:
    """`--time=1:00:00`, `time=1:00:00` or `-p gpu`. What follows an = is one word."""
    option = option.strip() if option.lstrip().startswith("-") else f"--{option.strip()}"
    name = option.replace("=", " ").split()[0]
    if name in _NOT_FOR_US:
        raise UserError(f"--sbatch {name} cannot be used for a run. For many runs, see azsup sweep")
    return [option] if option.startswith(f"{name}=") else option.split(maxsplit=1)


def trainer_command(name: str, ranks: int, nodes: int) -> list[str]:
    alone = [sys.executable, "-P", "-m", "azsup.trainer", name, "--supervised"]
    ranked = [f"--nnodes={nodes}", f"--nproc-per-node={ranks}", "--no-python", *alone]
    if nodes > 1:
        srun = ["srun", "--kill-on-bad-exit=1", "--unbuffered", "--export=ALL"]
        return [*srun, "/bin/sh", "-c", _ON_EACH_NODE, sys.executable, *ranked]
    if ranks > 1:
        torchrun = [sys.executable, "-P", "-m", "torch.distributed.run"]
        return [*torchrun, "--standalone", "--local-addr=127.0.0.1", *ranked]
    return alone
