"""How strong a network is, against baselines that never change."""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from azsup_trainers.alphazero.compiler import Array
from azsup_trainers.alphazero.games.dots_and_boxes.rules import Board, draw_each, empty_positions
from azsup_trainers.alphazero.games.dots_and_boxes.scripted import CHAINS, GREEDY, RANDOM
from azsup_trainers.alphazero.games.dots_and_boxes.solver import make_solver
from azsup_trainers.alphazero.search.evaluator import Evaluator
from azsup_trainers.alphazero.search.matches import Score, opening_plies, paired, play_games
from azsup_trainers.alphazero.search.players import NetworkPlayer, exact_values, scripted
from azsup_trainers.alphazero.seeds import Purpose, generator, seeds_for
from azsup_trainers.alphazero.settings import AlphaZeroSettings
from azsup_trainers.common.workers import Beat

OPPONENTS = {"random": RANDOM, "greedy": GREEDY, "chains": CHAINS}
_ELO = 400 / math.log(10)
_CALIBRATION_GAMES = 400
_PROBE_GAMES = 400
_PROBE_EDGES = 18
_PROBE_MISTAKES = 0.15


class Strength(NamedTuple):
    rating: float
    scores: dict[str, Score]
    perfect_moves: float | None

    def metrics(self) -> dict[str, float | None]:
        rates = {f"vs_{name}": score.win_rate for name, score in self.scores.items()}
        return {"rating": self.rating, **rates, "perfect_moves": self.perfect_moves}


def performance(scores: Mapping[str, Score], ratings: Mapping[str, float]) -> float:
    """The Elo rating at which these results are the expected ones.

    One drawn game is added, so that a clean sweep has a rating too.
    """
    games = sum(score.games for score in scores.values())
    points = sum(score.win_rate * score.games for score in scores.values())
    points = (points + 0.5) * games / (games + 1)
    low, high = -1e4, 1e4
    while high - low > 0.1:
        middle = (low + high) / 2
        expected = sum(
            score.games / (1 + math.exp((ratings[name] - middle) / _ELO))
            for name, score in scores.items()
        )
        low, high = (middle, high) if expected < points else (low, middle)
    return round((low + high) / 2)


def late_positions(board: Board, count: int, most_edges: int, rng: np.random.Generator) -> Array:
    """Unfinished positions from games of the chains player, with a random move now and then."""
    positions = empty_positions(board, count)
    most = min(most_edges, board.edges)
    plies = board.edges - rng.integers(max(1, most // 3), most + 1, size=count)
    for ply in range(plies.max()):
        games = np.flatnonzero(plies > ply)
        going, seeds = positions[games], rng.integers(2**62, size=len(games))
        mistakes = rng.random(len(games)) < _PROBE_MISTAKES
        edges = np.where(
            mistakes, *(scripted(board, rule)(going, seeds) for rule in (RANDOM, CHAINS))
        )
        draw_each(board, going, edges, np.zeros_like(edges))
        positions[games] = going
    return positions


class Baselines:
    """The same for every run on a board, whatever its seed."""

    def __init__(self, board: Board, beat: Beat) -> None:
        self._board = board
        self.ratings = {"random": 0.0}
        for name, below in (("greedy", "random"), ("chains", "greedy")):
            players = scripted(board, OPPONENTS[name]), scripted(board, OPPONENTS[below])
            pairings = paired(seeds_for(_CALIBRATION_GAMES, 0, Purpose.RATING))
            score = Score.of(play_games(board, players, pairings, 0, lambda _: beat(0)))
            self.ratings[name] = performance({below: score}, self.ratings)

        positions = late_positions(board, _PROBE_GAMES, _PROBE_EDGES, generator(0, Purpose.PROBES))
        solver, values = make_solver(board, 20), np.zeros((len(positions), board.edges))
        for index, position in enumerate(positions):
            values[index] = exact_values(board, solver, position)
            beat(0)
        perfect = values == values.max(1, keepdims=True)
        can_err = perfect.sum(1) < np.isfinite(values).sum(1)
        self._probes, self._perfect = positions[can_err], perfect[can_err]

    def measure(self, evaluator: Evaluator, settings: AlphaZeroSettings, beat: Beat) -> Strength:
        """Without the solver: it is the network that is measured."""
        board, scores = self._board, {}
        player_with = partial(
            NetworkPlayer, board, evaluator, beat=beat, batch_size=settings.parallel_games
        )
        player = player_with(settings.match_simulations)
        pairings = paired(seeds_for(settings.rating_games, 0, Purpose.RATING))
        for name, rule in OPPONENTS.items():
            players = player, scripted(board, rule)
            scores[name] = Score.of(
                play_games(board, players, pairings, opening_plies(board), beat)
            )
        perfect_moves = None
        if len(self._probes):
            edges = player_with(0).judge(self._probes).edges
            perfect_moves = float(self._perfect[np.arange(len(edges)), edges].mean())
        return Strength(performance(scores, self.ratings), scores, perfect_moves)
