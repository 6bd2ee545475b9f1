"""How well a trained policy places the three circuits that it has not seen, and what it adds.

    azsup run sac --name pcb --profile cpu --set env=pcb --set time_budget=15m \
        --set boards=DATA/pcb/base/training.pcb
    python benchmarks/pcb_placement.py pcb DATA/pcb

DATA/pcb is the `dataset` folder of RL_PCB. As there, a trial counts with the shortest overlap-free
layout that it passes through; it has 200 steps here, and 600 there.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np

from azsup_trainers.sac.pcb.environment.circuit import pack, to_poses
from azsup_trainers.sac.pcb.environment.moves import random_start
from azsup_trainers.sac.pcb.environment.vector import VectorEnv
from azsup_trainers.sac.pcb.formats.files import read_boards
from azsup_trainers.sac.pcb.placer import placement, polish
from azsup_trainers.sac.pcb.placer.command import open_policy
from azsup_trainers.sac.pcb.placer.rollouts import measure, roll_out

GAP = 0.2
STARTS = 64
TRIES = 32  # As in `azsup sac place`.
# The HPWL of SA-PCB in RL_PCB's report, and the best known with the gap.
PEERS = {"adc0": (30.25, 18.03), "adc2": (12.94, 11.32), "afe": (48.58, 32.79)}


def nothing(_):
    pass


def summary(layouts):
    lengths = [each.hpwl for each in layouts if each.legal]
    mean = f"{statistics.fmean(lengths):.2f} mm" if lengths else "unknown"
    return f"{len(lengths)} of {len(layouts)} legal, mean {mean}"


def report(board, policy):
    annealer, best_known = PEERS[board.name.rpartition("_")[2]]
    print(f"{board.name} (SA-PCB {annealer}, best known {best_known})")
    rng, started = np.random.default_rng(0), time.process_time()
    envs = VectorEnv([board], STARTS, GAP)
    trials = roll_out(envs, policy, rng, nothing)
    seconds = (time.process_time() - started) / STARTS
    proposed = [measure(board, to_poses(board, trial.best)) for trial in trials]
    last = [measure(board, to_poses(board, envs.layout(env))) for env in range(STARTS)]
    print(f"  policy alone:             {summary(proposed)}, {seconds:.3f} s a start")
    print(f"  ... at its last step:     {summary(last)}")

    scattered = [to_poses(board, random_start(board, pack(board), rng)) for _ in range(STARTS)]
    best_first = sorted(proposed[:TRIES], key=lambda each: each.rank)
    for name, starts, ranked in (
        ("polish alone", scattered, scattered[:TRIES]),
        ("both", [each.poses for each in proposed], [each.poses for each in best_first]),
    ):
        started = time.process_time()
        once = [placement.polished(board, start, GAP, polish.GENTLE, rng) for start in starts]
        seconds = (time.process_time() - started) / STARTS
        print(f"  {name + ', once:':25} {summary(once)}, {seconds:.3f} s a start")
        best = measure(board, placement.best_polished(board, ranked, GAP, rng, nothing).poses, GAP)
        verdict = f"{best.hpwl / best_known - 1:+.1%} (target +3%)" if best.legal else "not legal"
        print(f"  {f'{name}, best of {TRIES}:':25} {best.hpwl:.2f} mm, {verdict}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("run")
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    policy, _ = open_policy(options.run)
    boards = read_boards(options.data / "base" / "evaluation.pcb").boards
    rng = np.random.default_rng(0)
    start = placement.by_policy(boards[0], policy, GAP, 1, rng, nothing)[0]  # Loads the kernels.
    placement.polished(boards[0], start.poses, GAP, polish.GENTLE, rng)
    for board in boards:
        report(board, policy)


if __name__ == "__main__":
    main()
