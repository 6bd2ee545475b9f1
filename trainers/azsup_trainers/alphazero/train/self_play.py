"""Self-play: many games in step, with one forward pass for them all."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from azsup_trainers.alphazero.compiler import Array
from azsup_trainers.alphazero.games.dots_and_boxes.features import empty_features
from azsup_trainers.alphazero.games.dots_and_boxes.rules import Board
from azsup_trainers.alphazero.games.dots_and_boxes.solver import Solver
from azsup_trainers.alphazero.search.episodes import (
    blend_values,
    make_episodes,
    opening_lengths,
    self_play_step,
)
from azsup_trainers.alphazero.search.evaluator import Evaluator
from azsup_trainers.alphazero.search.forest import make_forest
from azsup_trainers.alphazero.search.tree import MOST_CANDIDATES
from azsup_trainers.alphazero.settings import AlphaZeroSettings
from azsup_trainers.alphazero.train.replay import Samples

Tally = Callable[[int, int], None]
"""Called with the games ended and the positions evaluated since the last call."""


class Played(NamedTuple):
    samples: Samples
    evaluations: int
    """Simulations that reached the network: each a new position in its tree."""
    games: Array
    """Each sample's game, as a place among the seeds."""


def split_games(board: Board, seeds: Array, random_openings: float, shares: int) -> list[Array]:
    """Split games evenly, as places among the seeds, with the longest first in each share.

    Then the workers end together, and batches stay full until nearly the end.
    """
    openings = np.zeros(len(seeds), np.int64)
    opening_lengths(board, seeds, float(random_openings), openings)
    order, turn = np.argsort(openings, kind="stable"), np.arange(len(seeds)) % (2 * shares)
    share_of = np.minimum(turn, 2 * shares - 1 - turn)  # There and back again.
    return [order[share_of == share] for share in range(shares)]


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
    slots = np.array_split(np.arange(len(forest.trees)), evaluator.slots(trees))
    # With few games, or few left, each sends several leaves, and the batches stay large.
    rows = -(-min(settings.parallel_games, MOST_CANDIDATES * trees) // len(slots))
    features = [empty_features(board, rows) for _ in slots]

    def step(slot: int, answers: Array) -> int:
        asked = self_play_step(
            board, solver, forest, episodes, slots[slot], answers, features[slot]
        )
        if asked:
            evaluator.submit(slot, features[slot][:asked])
        return asked

    waiting = [step(slot, np.zeros((0, 0), np.float32)) for slot in range(len(slots))]
    evaluations = finished = 0
    while any(waiting):
        answered = sum(waiting)
        evaluations += answered
        if len(waiting) > 1 and answered <= rows and episodes.tally[0]["started"] == len(seeds):
            # The last games fit one batch, and splitting them would only double the passes.
            answers = [evaluator.collect(slot) for slot, count in enumerate(waiting) if count]
            slots[:] = [np.concatenate(slots)]
            waiting = [step(0, np.concatenate(answers))]
        else:
            for slot, count in enumerate(waiting):
                if count:
                    waiting[slot] = step(slot, evaluator.collect(slot))
        before, finished = finished, int(episodes.tally[0]["finished"])
        tally(finished - before, answered)
    tally(len(seeds) - finished, 0)

    moves = episodes.moves[: episodes.tally[0]["moves"]]
    blend_values(moves, np.zeros(len(seeds), np.float32))
    kept = np.flatnonzero(moves["kept"])
    kept = kept[np.argsort(moves["game"][kept], kind="stable")]
    samples = Samples(episodes.drawn[kept], episodes.policies[kept], moves["value"][kept])
    return Played(samples, evaluations, moves["game"][kept])
