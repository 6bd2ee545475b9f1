"""A trainer that the dashboard has never heard of, and that needs no torch."""

import time
from pathlib import Path
from typing import Literal

import azsup
from azsup.trainer import Settings, Trainer, setting


class QuickSettings(Settings):
    rounds: int = setting(10**6, "How long it runs", ge=1)
    duel_mode: Literal["swords", "pistols", "words"] = setting("swords", "How to duel", "live")


def train(job):
    for round_ in range(job.settings.rounds):
        azsup.log(round_, zeal=round_ % 7, doubt=1 / (round_ + 1), noise=0)
        job.show("Duels", columns=["round", "arms"], rows=[[round_, job.settings.duel_mode]])
        if not Path("busy").exists():
            job.safe_point()
        time.sleep(0.1)


TRAINER = Trainer(
    name="quick",
    summary="For tests",
    settings=QuickSettings,
    train="quick_trainer:train",
    main_metric="zeal",
    plots=(("zeal", "doubt"),),
    length="rounds",
    cycle="duel_mode",
)
