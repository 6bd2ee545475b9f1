"""A trainer that runs out of GPU memory with more than 300 games, and ends at 255."""

import time

import azsup
from azsup.trainer import Settings, Trainer, TrainerError, setting


class HungrySettings(Settings):
    games: int = setting(64, "Games at once", "live", "lowerable")


def train(job):
    print("starts with", job.settings.games)
    while job.settings.games != 255:
        job.safe_point()
        azsup.log(0, games=job.settings.games)
        if job.settings.games > 300:
            raise TrainerError("gpu_oom", "the GPU is full", retry=True)
        time.sleep(0.05)


TRAINER = Trainer(
    name="hungry",
    summary="For tests",
    settings=HungrySettings,
    train="hungry_trainer:train",
    main_metric="games",
)
