"""What a run queues for on this machine."""

import os
import sys

from azsup.errors import UserError
from azsup.hardware.machine import read_hardware
from azsup.runs.spec import Placement
from azsup.schedulers.base import Needs, Where
from azsup.schedulers.queue.sharing import VARIABLES


def place(where: Where, needs: Needs) -> tuple[Placement, list[str]]:
    hardware = read_hardware()
    notes: list[str] = []
    by_default = int(needs.gpu is not False and not where.cpus)
    gpus = by_default if where.gpus is None else where.whole_gpus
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
        unset = [f"{name}={value}" for name, value in VARIABLES.items() if name not in os.environ]
        if where.share < 1 and unset and needs.gpu is None:
            notes.append(f"it shares its GPU, so it is given {' and '.join(unset)}")
        return Placement(queue=True, gpus=gpus, share=where.share, after=where.after), notes
    cpus = where.cpus or where.whole_gpus or where.ranks or 1
    if hardware.has_gpu:
        if needs.gpu and where.gpus is None:
            raise UserError("--cpus queues for CPUs alone. Add --set device=cpu, or use --gpus")
        notes.append("it queues for CPUs alone, so the GPUs are hidden from it")
    elif where.gpus:
        notes.append(f"no GPU here, so it queues for {cpus} CPU{'s' * (cpus > 1)}")
    if cpus > hardware.cpus:
        raise UserError(f"{cpus} CPUs would never be free: only {hardware.cpus} are usable")
    allowed = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else range(hardware.cpus)
    slots = list(allowed[: hardware.cpus])
    return Placement(queue=True, cpus=cpus, cpu_slots=slots, after=where.after), notes
