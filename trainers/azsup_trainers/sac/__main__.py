"""`python -m azsup_trainers.sac`: the trainer without a keeper."""

from azsup.trainer import run_trainer
from azsup_trainers.sac.registration import TRAINER

if __name__ == "__main__":
    run_trainer(TRAINER)
