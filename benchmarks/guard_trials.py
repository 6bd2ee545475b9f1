"""For `guard.py`: runs one of `programs/` several times, each in a fork, with a fault in its data.

python guard_trials.py PROGRAM STEPS OUT SEED:FAULT:BATCH...
"""

import importlib
import multiprocessing
import os
import runpy
import socket
import sys
from pathlib import Path

import torch

PROGRAMS = Path(__file__).with_name("programs")
LIBRARIES = {
    "with_lightning": "lightning",
    "with_transformers": "transformers.trainer",
    "with_stable_baselines3": "stable_baselines3",
}
FAULTS = {
    "none": lambda x, y: (x, y),
    "nan": lambda x, y: (x.index_fill(0, torch.tensor([0]), torch.nan), y),
    "outlier": lambda x, y: (x * 1e3, y * 1e3),
    "overflow": lambda x, y: (x * 1e30, y),
}


def run(program: str, words: list[str], fault: str, at: int, variables: dict[str, str]) -> None:
    os.environ |= variables
    batches = importlib.import_module("common").Batches
    load, loaded = batches.__getitem__, 0

    def load_with_fault(self: object, index: int) -> object:
        nonlocal loaded
        loaded += len(self) > 4  # Not the few batches of a validation set.
        return FAULTS[fault if loaded == at and len(self) > 4 else "none"](*load(self, index))

    batches.__getitem__ = load_with_fault
    sys.argv[1:] = words
    runpy.run_path(str(PROGRAMS / f"{program}.py"), run_name="__main__")


def ranks_of(program: str) -> list[dict[str, str]]:
    if program != "ddp":
        return [{}]
    with socket.create_server(("127.0.0.1", 0)) as server:
        place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(server.getsockname()[1])}
    return [{**place, "WORLD_SIZE": "2", "RANK": str(rank)} for rank in range(2)]


def main(program: str, steps: str, out: str, *trials: str) -> None:
    sys.path.insert(0, str(PROGRAMS))
    for library in "torch._dynamo", LIBRARIES.get(program, "torch"):
        importlib.import_module(library)
    forks = multiprocessing.get_context("fork")
    for trial in trials:
        seed, fault, at = trial.split(":")
        words = ["--steps", steps, "--seed", seed, "--out", f"{out}/{trial}"]
        words += ["--save-every", "0"] * (program in ("plain", "ddp"))
        ranks = ranks_of(program)
        children = [
            forks.Process(
                target=run,
                args=(program, words, fault if each is ranks[-1] else "none", int(at), each),
            )
            for each in ranks
        ]
        for child in children:
            child.start()
        for child in children:
            child.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
