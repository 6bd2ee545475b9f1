"""Self-play: many games in step, with one forward pass for them all."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from azsup_trainers.alphazero.evaluator import Evaluator
from azsup_trainers.alphazero.kernels.compiler import Array
from azsup_trainers.alphazero.kernels.episodes import (
    blend_values,
    make_episodes,
    opening_lengths,
    self_play_step,
)
from azsup_trainers.alphazero.kernels.features import empty_features
from azsup_trainers.alphazero.kernels.forest import make_forest
from azsup_trainers.alphazero.kernels.rules import Board
from azsup_trainers.alphazero.kernels.solver import Solver
from azsup_trainers.alphazero.kernels.tree import MOST_CANDIDATES
from azsup_trainers.alphazero.replay import Samples
from azsup_trainers.alphazero.settings import AlphaZeroSettings

Tally = Callable[[int, int], None]
"""Called with the games ended and the positions evaluated since the last call."""


class Played(NamedTuple):
    samples: Samples
    evaluations: int
    """Simulations that reached the network: each a new position in its tree."""
    games: Array
    """Each sample's game, as a place among the seeds."""


def deal(board: Board, seeds: Array, random_openings: float, hands: int) -> list[Array]:
    """Share games out evenly, as places among the seeds, with the longest first in each hand.

    Then the workers end together, and batches stay full until nearly the end.
    """
    openings = np.zeros(len(seeds), np.int64)
    opening_lengths(board, seeds, float(random_openings), openings)
    order, turn = np.argsort(openings, kind="stable"), np.arange(len(seeds)) % (2 * hands)
    hand_of = np.minimum(turn, 2 * hands - 1 - turn)  # There and back again.
    return [order[hand_of == hand] for hand in range(hands)]


def play(
    board: Board,
    solver: Solver,
    evaluator: Evaluator,
    settings: AlphaZeroSettings,
    seeds: Array,
    tally: Tally,
) -> Played:
    """Play a game for each seed."""
    trees = min(settings.parallel_games, len(seeds))
    forest = make_forest(board, trees, settings.simulations, settings.solver_moves, noise=1)
    episodes = make_episodes(board, forest, seeds, settings.random_openings)
    lanes = np.array_split(np.arange(len(forest.trees)), evaluator.lanes(trees))
    # With few games, or few left, each sends several leaves, and the batches stay large.
    rows = -(-min(settings.parallel_games, MOST_CANDIDATES * trees) // len(lanes))
    features = [empty_features(board, rows) for _ in lanes]

    def step(lane: int, answers: Array) -> int:
        asked = self_play_step(
            board, solver, forest, episodes, lanes[lane], answers, features[lane]
        )
        if asked:
            evaluator.submit(lane, features[lane][:asked])
        return asked

    waiting = [step(lane, np.zeros((0, 0), np.float32)) for lane in range(len(lanes))]
    evaluations = finished = 0
    while any(waiting):
        answered = sum(waiting)
        evaluations += answered
        for lane, count in enumerate(waiting):
            if count:
                waiting[lane] = step(lane, evaluator.collect(lane))
        before, finished = finished, int(episodes.tally[0]["finished"])
        tally(finished - before, answered)
    tally(len(seeds) - finished, 0)

    moves = episodes.moves[: episodes.tally[0]["moves"]]
    blend_values(moves, np.zeros(len(seeds), np.float32))
    kept = np.flatnonzero(moves["kept"])
    kept = kept[np.argsort(moves["game"][kept], kind="stable")]
    samples = Samples(episodes.drawn[kept], episodes.policies[kept], moves["value"][kept])
    return Played(samples, evaluations, moves["game"][kept])
