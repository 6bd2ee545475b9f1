"""A trainer whose speed is a formula of its settings, so that no load can upset a tuning."""

import itertools
import time
from typing import Literal

import azsup
from azsup.trainer import PhaseSearch, Settings, Trainer, setting


class MadeUpSettings(Settings):
    lanes: int = setting(1, "Faster with more; 4 do not fit", "lowerable")
    mode: Literal["plain", "stuck"] = setting("plain", "stuck hangs")
    batch_size: int = setting(8, "Faster with more, but it changes learning")
    data: str | None = setting(None, "Unused", "path")
    sweeping: Literal["never", "slow", "quick"] = setting("never", "How fast another phase is")
    chores: bool = setting(False, "That phase comes at once")
    broken: bool = setting(False, "Fails at once")

    def speed_choices(self, hardware):
        return {"lanes": [1, 2, 4], "mode": ["plain", "stuck"]}

    def phase_searches(self, hardware):
        phase = PhaseSearch("swept_per_s", {"sweeping": ["slow", "quick"]}, {"chores": True})
        return [] if self.sweeping == "never" else [phase]


def train(job):
    settings = job.settings
    if settings.broken:
        raise ValueError("no such corpus")
    if settings.lanes > 2:
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    for step in itertools.count():
        if settings.mode == "plain":
            azsup.log(step, work_per_s=settings.lanes * settings.batch_size)
            if settings.chores:
                azsup.log(step, swept_per_s=settings.lanes * (1 + (settings.sweeping == "quick")))
            job.safe_point()
        time.sleep(0.05)


TRAINER = Trainer(
    name="madeup",
    summary="For tests",
    settings=MadeUpSettings,
    train="made_up_trainer:train",
    throughput="work_per_s",
    remedies=(("batch", "batch_size"),),
)
