"""The memory of many search trees, allocated once."""

from typing import NamedTuple

import numpy as np

from azsup_trainers.alphazero.compiler import Array
from azsup_trainers.alphazero.games.dots_and_boxes.rules import Board

_FOREST_BYTES = 512 * 2**20

_TREE = np.dtype([(name, np.int64) for name in ("size", "simulations", "waiting", "seed")])
_NODE = np.dtype(
    [(name, np.int32) for name in ("parent", "action", "gain", "sign", "actions", "favourite")]
    + [("strands", np.int32)]
    + [(name, np.float32) for name in ("estimate", "unvisited", "value")]
)
_ACTION = np.dtype(
    [(name, np.int16) for name in ("edge", "busy")]  # Busy: a leaf below it is waiting.
    + [(name, np.int32) for name in ("child", "visits")]
    + [(name, np.float32) for name in ("logit", "prior", "value", "share")]
)


class Forest(NamedTuple):
    simulations: int
    solver_moves: int  # Positions with no more strands than this are solved exactly.
    noise: float  # 1 samples the root's candidates from the prior; 0 takes the likeliest.
    logits_per_box: float
    trees: Array
    nodes: Array  # [tree, node]
    actions: Array  # [tree, node, move]
    positions: Array  # [tree, node, position]
    gumbels: Array  # [tree, move]
    choices: Array  # Scratch.


def make_forest(
    board: Board, trees: int, simulations: int, solver_moves: int, noise: float
) -> Forest:
    """It has fewer trees than asked for if they would take over `_FOREST_BYTES`."""
    nodes = simulations + 2
    trees = max(1, min(trees, _FOREST_BYTES // (nodes * board.edges * _ACTION.itemsize)))
    return Forest(
        simulations,
        solver_moves,
        float(noise),
        3.0,
        np.zeros(trees, _TREE),
        np.zeros((trees, nodes), _NODE),
        np.zeros((trees, nodes, board.edges), _ACTION),
        np.zeros((trees, nodes, board.edges + board.boxes + 1), np.uint8),
        np.zeros((trees, board.edges), np.float32),
        np.zeros(board.edges, np.int64),
    )
