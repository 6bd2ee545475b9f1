"""Placing one board: the policy's layouts, then the polish."""

import dataclasses
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from azsup_trainers.sac.pcb import polish
from azsup_trainers.sac.pcb.board import Board, Poses
from azsup_trainers.sac.pcb.circuit import pack, to_layout, to_poses
from azsup_trainers.sac.pcb.geometry import on_board
from azsup_trainers.sac.pcb.lanes import Lanes
from azsup_trainers.sac.pcb.moves import random_start
from azsup_trainers.sac.pcb.rollouts import Placement, measure, roll_out
from azsup_trainers.sac.task import Policy, Tick

_PARTS_POLISHED = 256  # Over all the tries, so that a large board gets fewer of them.


def with_locks(board: Board, patterns: Sequence[str]) -> Board:
    parts = (
        dataclasses.replace(part, locked=True) if matches(part.name, patterns) else part
        for part in board.parts
    )
    return dataclasses.replace(board, parts=tuple(parts))


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)


def by_policy(
    board: Board, policy: Policy, gap: float, tries: int, rng: np.random.Generator, tick: Tick
) -> list[Placement]:
    """One from each random start, best first. Touching is legal here."""
    trials = roll_out(Lanes([board], tries, gap), policy, rng, tick)
    placements = [measure(board, to_poses(board, trial.best)) for trial in trials]
    return sorted(placements, key=lambda each: each.rank)


def polished(board: Board, start: Poses, gap: float, rng: np.random.Generator) -> Placement:
    """Measured with the gap: it is legal only if the parts are that far apart."""
    circuit, layout, movable = pack(board), to_layout(start), np.array(board.movable)
    spare = random_start(board, circuit, rng)
    for part in movable:
        if not on_board(circuit.walls, *layout[part, :2]):
            layout[part] = spare[part]
    moves, seed = polish.MOVES_A_PART * len(movable), int(rng.integers(2**31))
    layout = polish.anneal(circuit, layout, movable, gap, moves, seed, polish.SCHEDULE)
    return measure(board, to_poses(board, layout), gap)


def best_polished(
    board: Board, starts: Sequence[Poses], gap: float, rng: np.random.Generator, tick: Tick
) -> Placement:
    """Polish the first of `starts`, as many as the board's size allows."""
    starts = starts[: max(2, _PARTS_POLISHED // len(board.movable))]
    results = []
    for start in starts:
        results.append(polished(board, start, gap, rng))
        tick(1 / len(starts))
    return min(results, key=lambda each: each.rank)
