"""SAC's updates beside a plain loop's."""

import statistics
import time
from collections.abc import Callable

import torch
from sac_updates import SHAPES, ours, rate

from gpu_check.probe import Probe
from gpu_check.steps.plain_sac import plain_updates

_ROUNDS = 3


def speed(probe: Probe) -> None:
    """Graphs come last: if a capture fails, the other two figures are already in."""
    torch.set_num_threads(1)
    shape, count = SHAPES["HalfCheetah"], 10 if probe.on_cpu else 100

    def measure(update: Callable[[int], None]) -> float:
        update(10)
        return statistics.median(rate(update, count, time.perf_counter) for _ in range(_ROUNDS))

    replay = "host" if probe.on_cpu else "gpu"
    eager = measure(ours(shape, probe.device, "auto", replay))
    probe.report("sac eager", eager, "256×256, batch 256")
    plain = measure(plain_updates(shape.observations, shape.actions, probe.device))
    probe.report("sac plain", plain, "not Stable-Baselines3")
    if probe.on_cpu:
        probe.report("sac graphs", None, "needs a GPU")
    else:
        graphed = ours(shape, probe.device, "fp32", replay, cuda_graphs=True)
        probe.report("sac graphs", measure(graphed))
