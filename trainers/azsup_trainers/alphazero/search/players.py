"""Players: each chooses moves for many positions at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from azsup_trainers.alphazero.compiler import Array
from azsup_trainers.alphazero.games.dots_and_boxes.chains import NO_EDGE, take_free_boxes
from azsup_trainers.alphazero.games.dots_and_boxes.features import describe_each, empty_features
from azsup_trainers.alphazero.games.dots_and_boxes.rules import Board, draw, empty_positions
from azsup_trainers.alphazero.games.dots_and_boxes.scripted import scripted_moves
from azsup_trainers.alphazero.games.dots_and_boxes.solver import Solver, make_solver, solve
from azsup_trainers.alphazero.search.evaluator import Evaluator
from azsup_trainers.alphazero.search.forest import make_forest
from azsup_trainers.alphazero.search.tree import search_step
from azsup_trainers.common.workers import Beat

Player = Callable[[Array, Array], Array]
"""From unfinished positions and a seed for each, to an edge for each."""


class Verdicts(NamedTuple):
    edges: Array
    values: Array
    """The mover's boxes minus the opponent's, of those still to come."""


class NetworkPlayer:
    """Plays its best, without noise. With no simulations it is the raw policy.

    The network gets at most `batch_size` rows. Fewer positions than that each send several leaves.
    """

    def __init__(
        self,
        board: Board,
        evaluator: Evaluator,
        simulations: int,
        solver_moves: int = 0,
        beat: Beat = lambda done: None,
        batch_size: int = 256,
    ) -> None:
        self._board, self._evaluator, self._beat = board, evaluator, beat
        self._solver = make_solver(board, 20 if solver_moves else 1)
        self._forest = make_forest(board, batch_size, simulations, solver_moves, noise=0)
        self._features = empty_features(board, batch_size)

    def __call__(self, positions: Array, _seeds: Array) -> Array:
        return self.judge(positions, values_too=False).edges

    def judge(self, positions: Array, values_too: bool = True) -> Verdicts:
        if not self._forest.simulations:
            return self._in_batches(self._raw_policy, positions)
        positions = positions.copy()
        free = np.array([take_free_boxes(self._board, position) for position in positions])
        edges, values = free[:, 1].copy(), free[:, 0].astype(np.float32)
        unfinished = ~positions[:, : self._board.edges].all(1)
        open_ = unfinished if values_too else edges == NO_EDGE
        if open_.any():
            searched = self._in_batches(self._search, positions[open_])
            edges[open_] = np.where(edges[open_] == NO_EDGE, searched.edges, edges[open_])
            values[open_] += searched.values
        return Verdicts(edges, values)

    def _in_batches(self, judge: Callable[[Array], Verdicts], positions: Array) -> Verdicts:
        size = len(self._forest.trees)
        parts = [judge(positions[at : at + size]) for at in range(0, len(positions), size)]
        return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))

    def _raw_policy(self, positions: Array) -> Verdicts:
        board = self._board
        features = self._features[: len(positions)]
        describe_each(board, positions, empty_positions(board), features)
        answers = self._evaluate(features)
        logits = np.where(positions[:, : board.edges], -np.inf, answers[:, :-1])
        boxes = np.count_nonzero(positions[:, board.edges : -1], axis=1)
        return Verdicts(logits.argmax(1), answers[:, -1].clip(-boxes, boxes))

    def _search(self, positions: Array) -> Verdicts:
        forest, count = self._forest, len(positions)
        forest.positions[:count, 0], forest.trees["size"] = positions, 0
        edges, features = np.full(count, NO_EDGE), self._features
        answers = np.zeros((0, 0), np.float32)
        while asked := search_step(self._board, self._solver, forest, edges, answers, features):
            answers = self._evaluate(features[:asked])
        return Verdicts(edges, forest.nodes["value"][:count, 0].copy())

    def _evaluate(self, features: Array) -> Array:
        self._beat(0)
        return self._evaluator(features)


def scripted(board: Board, rule: int) -> Player:
    """`rule` is one of those in `dots_and_boxes.scripted`."""

    def choose(positions: Array, seeds: Array) -> Array:
        moves = np.zeros(len(positions) + board.edges, np.int64)
        scripted_moves(board, rule, positions, seeds, empty_positions(board), moves)
        return moves[: len(positions)]

    return choose


def exact_values(board: Board, solver: Solver, position: Array) -> Array:
    """[edge]: the net boxes to come after each move and perfect play; -inf where it is drawn."""
    values = np.full(board.edges, -np.inf)
    for edge in np.flatnonzero(position[: board.edges] == 0).tolist():
        after = position.copy()
        taken = draw(board, after, edge)
        rest = solve(board, solver, after)
        values[edge] = taken + rest if taken else -rest
    return values
