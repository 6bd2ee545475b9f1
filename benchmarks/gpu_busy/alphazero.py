"""AlphaZero from one arena to the next, after a first round that captures the graphs.

Equal networks meet in the arena, so it never stops early.
"""

import contextlib
import tempfile
from pathlib import Path
from unittest import mock

from simcuda import counts, phases
from simcuda.graphs import CUDAGraph

from azsup.trainer import Job
from azsup_trainers.alphazero.search.cuda_slot import CudaSlot
from azsup_trainers.alphazero.search.warm_up import load_kernels
from azsup_trainers.alphazero.settings import AlphaZeroSettings
from azsup_trainers.alphazero.train.loop import Training
from azsup_trainers.alphazero.train.replay import Replay
from azsup_trainers.common import graphs
from azsup_trainers.common.device import open_job_device

LEFT_OUT = ("warm-up",)
_PHASES = ("self-play", "train", "arena", "rating")


def work(settings: AlphaZeroSettings, quick: bool) -> None:
    submit, draw = CudaSlot.submit, Replay.draw
    load_kernels()
    if quick:
        settings = settings.model_copy(update={"games_between_arenas": 8 * settings.games})
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.ExitStack() as cleanup,
        mock.patch.object(
            CudaSlot, "submit", lambda slot, rows: counts.batch(len(rows)) or submit(slot, rows)
        ),
        mock.patch.object(
            Replay, "draw", lambda replay, size, rng: counts.batch(size) or draw(replay, size, rng)
        ),
        # Thousands of full-size replays would take hours, so they are counted and not computed.
        mock.patch.object(CUDAGraph, "computes", False),
        mock.patch.multiple(
            graphs, WARM_UP_CALLS=0, CHECKED_CALLS=0, _agree=lambda *t: t[0].new_ones(()).bool()
        ),
    ):
        job = Job(settings.model_copy(update={"epochs": 1}), Path(folder))
        training = Training(job, open_job_device(job), cleanup)
        _up_to_an_arena(training)
        for phase in _PHASES:
            phases.rename(phase, "warm-up")
        job.settings = settings
        _up_to_an_arena(training)
    cycle_s = sum(counts.phases[phase]["predicted_s"] for phase in _PHASES)
    hours = cycle_s * (settings.iterations or 0) / settings.iterations_between_arenas / 3600
    print(f"predicted: an arena every {cycle_s:.1f} s, and {hours:.2f} hours in all")


def _up_to_an_arena(training: Training) -> None:
    underway = training.self_play()
    training.learn(underway)
    training.judge(underway)
