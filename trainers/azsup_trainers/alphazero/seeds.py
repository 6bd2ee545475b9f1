"""Every random choice of a run follows from its seed and counters, so no state needs saving."""

from enum import IntEnum

import numpy as np

from azsup_trainers.alphazero.kernels.compiler import Array


class Purpose(IntEnum):
    SELF_PLAY = 1
    BATCH = 2
    ARENA = 3
    RATING = 4
    PROBES = 5


def generator(seed: int, purpose: Purpose, *counters: int) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, *counters])


def seeds_for(count: int, seed: int, purpose: Purpose, *counters: int) -> Array:
    return generator(seed, purpose, *counters).integers(2**62, size=count)
