"""Exact values of late positions: alpha-beta over the distinct moves, with a table."""

from typing import NamedTuple

import numpy as np

from azsup_trainers.alphazero.kernels.chains import follow, list_choices
from azsup_trainers.alphazero.kernels.compiler import Array, kernel, kernel_part
from azsup_trainers.alphazero.kernels.rules import Board, boxes_left, copy, empty_positions

_ENTRY = np.dtype([("key", np.int64), ("low", np.int32), ("high", np.int32)])
_FRAME = np.dtype(
    [(name, np.int64) for name in "key low high alpha beta best tried count gain sign".split()]  # noqa: SIM905
)


class Solver(NamedTuple):
    keys: Array  # [edge]: Zobrist keys
    table: Array
    # A stack of our own, since numba cannot cache a recursive function.
    frames: Array
    positions: Array
    choices: Array


def make_solver(board: Board, table_bits: int = 16) -> Solver:
    depth = board.edges + 2
    return Solver(
        np.random.default_rng(0).integers(1, 2**63, board.edges),
        np.zeros(2**table_bits, _ENTRY),
        np.zeros(depth, _FRAME),
        empty_positions(board, depth),
        np.zeros((depth, board.edges), np.int64),
    )


@kernel_part
def _enter(board: Board, solver: Solver, depth: int, alpha: int, beta: int) -> None:
    """Set up a frame. If what is known of its position is enough, it gets no moves to try."""
    frame, position = solver.frames[depth], solver.positions[depth]
    key = 0
    for edge in range(board.edges):
        key ^= 0 if position[edge] else solver.keys[edge]
    entry = solver.table[key & (len(solver.table) - 1)]
    if entry.key == key:
        frame.low, frame.high = entry.low, entry.high
    else:
        frame.high = boxes_left(board, position)
        frame.low = -frame.high
    frame.key, frame.tried, frame.count = key, 0, 0
    frame.alpha, frame.beta = max(alpha, frame.low), min(beta, frame.high)
    if frame.alpha >= frame.beta:
        frame.best = frame.low if frame.low >= beta else frame.high
    else:
        frame.best = -board.boxes - 1
        frame.count = list_choices(board, position, solver.choices[depth])


@kernel
def solve(board: Board, solver: Solver, position: Array) -> int:
    """The mover's boxes minus the opponent's, of those still to come, under perfect play."""
    copy(position, solver.positions[0])
    depth, alpha, beta = 0, -board.boxes - 1, board.boxes + 1
    while True:
        _enter(board, solver, depth, alpha, beta)
        frame = solver.frames[depth]
        while frame.tried == frame.count or frame.best >= frame.beta:
            value: int = frame.best
            if frame.count:
                entry = solver.table[frame.key & (len(solver.table) - 1)]
                entry.key = frame.key
                entry.low = value if value > frame.alpha else frame.low
                entry.high = value if value < frame.beta else frame.high
            if depth == 0:
                return value
            depth -= 1
            frame = solver.frames[depth]
            frame.best = max(frame.best, frame.gain + frame.sign * value)
        after = solver.positions[depth + 1]
        copy(solver.positions[depth], after)
        frame.gain, frame.sign = follow(board, after, solver.choices[depth, frame.tried])
        frame.tried += 1
        alpha, beta = max(frame.alpha, frame.best) - frame.gain, frame.beta - frame.gain
        if frame.sign < 0:
            alpha, beta = -beta, -alpha
        depth += 1
