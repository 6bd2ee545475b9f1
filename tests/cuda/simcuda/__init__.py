"""A simulated CUDA card, for a machine without one. docs/gpu.md says what it can and cannot show.

A device tensor is a CPU tensor whose storage carries a `Block`. `functions` keeps up that
pretence in Python, `kernels` checks and counts each operator, `timeline` predicts when each would
run, and `api` is `torch.cuda`. It leans on torch's internals, and so needs the tested version.

These variables are read when the card is installed:

    SIMCUDA_CARDS       1       how many; with 0, the tests marked `gpu` need a real one
    SIMCUDA_MIB         12288   the memory of each
    SIMCUDA_TAKEN_MIB   0       how much of it other programs hold
    SIMCUDA_CAPABILITY  8.6
    SIMCUDA_NO_MATH             1: products give zeros, for counting at full size
    SIMCUDA_CAPTURE             what a graph's capture does: `fails`, `dies` (the process), or
                                `lies` (its replays leave out the last half of the kernels)
    SIMCUDA_LOG                 a folder for faults.txt, and for each process's counts by phase
"""

import contextlib
import threading
from unittest import mock

import torch

from simcuda import api, card, counts, timeline
from simcuda.functions import Functions
from simcuda.kernels import Kernels


@contextlib.contextmanager
def installed():
    """A new card for this thread and those that it starts. Afterwards torch is as it was."""
    start = threading.Thread._bootstrap_inner

    def start_with_modes(thread):  # Modes belong to a thread.
        with Functions(), Kernels():
            start(thread)

    card.reset()
    with (
        api.installed(),
        mock.patch.object(threading.Thread, "_bootstrap_inner", start_with_modes),
        Functions(),
        Kernels(),
    ):
        timeline.calibrate(torch.empty(0).dim)
        counts.reset()
        timeline.reset()
        yield
