import sys
from pathlib import Path

import torch

TRAIN = Path(__file__).with_name("train.py")
ALONE = [sys.executable, TRAIN]
TWO_RANKS = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--nproc-per-node=2",
    TRAIN,
]


def final(azsup, rank=0):
    return torch.load(azsup.cwd / f"final-{rank}.pt")


def same(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[key], other[key]) for key in one)
