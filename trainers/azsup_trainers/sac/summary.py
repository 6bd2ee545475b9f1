"""The performance summary at the end of a run."""

import resource
import sys

import torch

from azsup_trainers.common.device import Compute
from azsup_trainers.sac.checkpoints import Progress

_ACTIVITIES = {"explore": "exploration", "train": "training", "evaluate": "evaluation"}


def performance(progress: Progress, compute: Compute) -> list[str]:
    seconds = progress.seconds
    times = [f"{word} {seconds[key]:.1f} s" for key, word in _ACTIVITIES.items() if key in seconds]
    lines = [f"time: {', '.join(times)}"] if times else []
    if train_s := seconds.get("train"):
        lines.append(
            f"speed: {progress.step / train_s:,.0f} steps/s, {progress.updates / train_s:,.0f} "
            f"updates/s ({progress.step:,} steps, {progress.updates:,} updates)"
        )
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes
    memory = f"peak memory: {peak_bytes / 2**20:,.0f} MiB"
    if compute.is_cuda:
        on_gpu = torch.cuda.max_memory_reserved(compute.device)
        memory += f" on the host, {on_gpu / 2**20:,.0f} MiB on the GPU"
    return [*lines, memory]
