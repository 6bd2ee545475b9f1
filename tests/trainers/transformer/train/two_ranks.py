"""One rank of `test_ranks`: run this module with FOLDER and SETTINGS."""

import json
import os
import sys
from pathlib import Path

from azsup.client import control
from azsup.trainer import Job
from azsup_trainers.transformer.settings import TransformerSettings
from azsup_trainers.transformer.train.loop import train
from azsup_trainers.transformer.train.update import Updater

STOP_AFTER_STEP = 5


def main():
    update = Updater.__call__

    def update_then_stop(self, step, number, *rest):
        # Only the rank that does not save hears of it.
        if number == STOP_AFTER_STEP and os.environ["RANK"] == "1":
            control.request_stop()
        return update(self, step, number, *rest)

    Updater.__call__ = update_then_stop
    train(Job(TransformerSettings(**json.loads(sys.argv[2])), Path(sys.argv[1])))


if __name__ == "__main__":
    main()
