"""Placing one board: the policy's layouts, then the polish."""

import dataclasses
import itertools
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from azsup_trainers.common.safe_points import Tick
from azsup_trainers.sac.pcb.board import Board, Poses
from azsup_trainers.sac.pcb.environment.circuit import pack, to_layout, to_poses
from azsup_trainers.sac.pcb.environment.geometry import TOLERANCE, edge_depth, on_board
from azsup_trainers.sac.pcb.environment.moves import random_start
from azsup_trainers.sac.pcb.environment.vector import VectorEnv
from azsup_trainers.sac.pcb.placer import polish
from azsup_trainers.sac.pcb.placer.rollouts import Placement, measure, roll_out
from azsup_trainers.sac.task import Policy

_PARTS_POLISHED = 256  # Over all the tries, so that a large board gets fewer of them.
_RETRIES = 6


def with_locks(board: Board, patterns: Sequence[str]) -> Board:
    parts = (
        dataclasses.replace(part, locked=True) if matches(part.name, patterns) else part
        for part in board.parts
    )
    return dataclasses.replace(board, parts=tuple(parts))


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)


def overhanging(board: Board) -> list[str]:
    """The movable parts that lie across the edge, as connectors often do on purpose."""
    circuit, layout = pack(board), to_layout(board.poses)
    across = [part for part in board.movable if edge_depth(circuit, layout, part, 0.0) > TOLERANCE]
    return [board.parts[part].name for part in across]


def by_policy(
    board: Board, policy: Policy, gap: float, tries: int, rng: np.random.Generator, tick: Tick
) -> list[Placement]:
    """One from each random start, best first. Touching is legal here."""
    trials = roll_out(VectorEnv([board], tries, gap), policy, rng, tick)
    placements = [measure(board, to_poses(board, trial.best)) for trial in trials]
    return sorted(placements, key=lambda each: each.rank)


def polished(
    board: Board, start: Poses, gap: float, schedule: polish.Schedule, rng: np.random.Generator
) -> Placement:
    """Measured with the gap: it is legal only if the parts are that far apart."""
    circuit, layout, movable = pack(board), to_layout(start), np.array(board.movable)
    spare = random_start(board, circuit, rng)
    for part in movable:
        if not on_board(circuit.walls, *layout[part, :2]):
            layout[part] = spare[part]
    moves, seed = polish.MOVES_A_PART * len(movable), int(rng.integers(2**31))
    layout = polish.anneal(circuit, layout, movable, gap, moves, seed, schedule)
    return measure(board, to_poses(board, layout), gap)


def best_polished(
    board: Board, starts: Sequence[Poses], gap: float, rng: np.random.Generator, tick: Tick
) -> Placement:
    """Polish the first of `starts`, as many as the board's size allows. Touching is legal here.

    Until one keeps the gap, try again: with a stricter schedule, and then with no gap.
    """
    count = max(2, _PARTS_POLISHED // len(board.movable))
    first = list(zip(starts[:count], itertools.cycle([polish.GENTLE, polish.FIRM])))
    again = list(zip(itertools.cycle(starts), [polish.STRICT] * min(count, _RETRIES)))
    results = []
    for tries, apart in ((first, gap), (again, gap), (again, 0.0)):
        for start, schedule in tries:
            results.append(polished(board, start, apart, schedule, rng))
            tick(1 / len(first) if tries is first else 0)
        if legal := [each for each in results if each.legal]:
            return measure(board, min(legal, key=lambda each: each.hpwl).poses)
    return min((measure(board, each.poses) for each in results), key=lambda each: each.rank)
