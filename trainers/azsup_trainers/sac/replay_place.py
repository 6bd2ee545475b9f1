"""Choosing between the GPU's memory and the host's for the replay buffer."""

import torch

from azsup.trainer import Job, TrainerError, UserError, read_hardware
from azsup_trainers.common.device import Compute
from azsup_trainers.sac.replay import Place
from azsup_trainers.sac.settings import SacSettings
from azsup_trainers.sac.task import Shape

_GPU_SHARE = 0.5  # Of the free memory, the most that `replay=auto` takes.


def place_replay(job: Job[SacSettings], shape: Shape, compute: Compute) -> Place:
    """Where the replay buffer goes. Refuses one that cannot fit, before it has taken hours to."""
    settings = job.settings
    needed = 4 * shape.width * settings.buffer_size
    size = f"buffer_size={settings.buffer_size:,} takes {needed / 2**30:.2f} GiB"
    place: Place = "host"
    if compute.is_cuda:
        free = torch.cuda.mem_get_info(compute.device)[0]
        facts = f"{size}, and {free / 2**30:.1f} GiB of GPU memory is free"
        if settings.replay == "auto":
            place = "gpu" if needed <= _GPU_SHARE * free else "pinned"
            job.adjusted("replay", place, f"was auto; {facts}")
        elif (place := settings.replay) == "gpu" and needed > free:
            raise TrainerError("gpu_oom", facts, "Lower buffer_size, or set replay=auto")
    # The launch has checked too, unless the environment is the user's own.
    free_on_host = read_hardware().free_memory_bytes
    if place != "gpu" and free_on_host is not None and needed > free_on_host:
        raise UserError(f"{size}, and {free_on_host / 2**30:.1f} GiB is free. Lower buffer_size")
    return place
