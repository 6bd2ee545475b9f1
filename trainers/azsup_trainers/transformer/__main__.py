"""`python -m azsup_trainers.transformer`: the trainer without a keeper."""

from azsup.trainer import run_trainer
from azsup_trainers.transformer.registration import TRAINER

if __name__ == "__main__":
    run_trainer(TRAINER)
