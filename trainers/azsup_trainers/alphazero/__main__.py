"""`python -m azsup_trainers.alphazero`: the trainer without a keeper."""

from azsup.trainer import run_trainer
from azsup_trainers.alphazero.registration import TRAINER

if __name__ == "__main__":
    run_trainer(TRAINER)
