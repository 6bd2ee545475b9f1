"""`python -m azsup.trainer NAME`: how a keeper starts a registered trainer."""

import sys

from azsup.settings.registry import load_trainer
from azsup.trainer.entry import run_trainer

if __name__ == "__main__":
    run_trainer(load_trainer(sys.argv[1]), sys.argv[2:])
