"""How fast the PCB environment and the exploration are.

    python benchmarks/pcb_speed.py moves DATA/pcb       agent moves a second, on one core
    python benchmarks/pcb_speed.py workers DATA/pcb     two workers against one, on two idle cores

DATA/pcb is the `dataset` folder of RL_PCB.
"""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np

from azsup_trainers.common.workers import WorkerPool
from azsup_trainers.sac.pcb.environment import exploration
from azsup_trainers.sac.pcb.environment.episodes import SHAPE, Episodes
from azsup_trainers.sac.pcb.formats.files import read_boards
from azsup_trainers.sac.settings import SacSettings

STEPS = 150_000
ROUNDS = 5


def moves(boards):
    """A move is all that training needs of it: observation, action, reward, transition, resets."""
    rng = np.random.default_rng(0)

    def policy(seen):
        return 2 * rng.random((len(seen), SHAPE.actions), np.float32) - 1

    for reward, envs in (("wirelength", 64), ("targets", 64), ("wirelength", 1)):
        episodes = Episodes(boards, SacSettings(envs=envs, reward=reward))
        episodes.start(rng)
        episodes.step(policy)
        calls, started = 0, time.process_time()
        while (seconds := time.process_time() - started) < 2:
            episodes.step(policy)
            calls += 1
        print(f"envs={envs} reward={reward}: {calls * envs / seconds:,.0f} moves/s (target 40,000)")


def unaided(boards):
    """A worker that explores all the steps in one go, with no coordination at all."""
    explorer = exploration.Explorer(boards, 0)

    def work(shares, beat):
        for share in shares:
            explorer(share, lambda done: None)

    return work


def workers(boards):
    from pcb_speed import unaided  # Under a name that a worker can import.

    todo = exploration.shares(0, STEPS)
    exploration.Explorer(boards, 0)(todo[0], lambda done: None)
    with (
        exploration.open_pool(boards, 0, 1, print) as one,
        exploration.open_pool(boards, 0, 2, print) as two,
        WorkerPool("unaided", 2, partial(unaided, boards)) as free,
    ):
        jobs = {
            "one": lambda: list(exploration.in_order(one, todo, lambda done: None)),
            "two": lambda: list(exploration.in_order(two, todo, lambda done: None)),
            "alone": lambda: free.map([todo]),
            "halves": lambda: free.map([todo[::2], todo[1::2]]),
        }
        rounds = [{name: timed(job) for name, job in jobs.items()} for _ in range(ROUNDS + 1)][1:]
    seconds = {name: statistics.median(each[name] for each in rounds) for name in jobs}
    speed_up, limit = seconds["one"] / seconds["two"], seconds["alone"] / seconds["halves"]
    print(f"one worker {STEPS / seconds['one']:,.0f} steps/s, two {STEPS / seconds['two']:,.0f}")
    print(f"{speed_up:.2f}×; two processes that never communicate reach {limit:.2f}×")


def timed(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=["moves", "workers"])
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    training_boards = read_boards(options.data / "base" / "training.pcb").boards
    (moves if options.what == "moves" else workers)(training_boards)
