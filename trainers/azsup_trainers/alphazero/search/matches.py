"""Games between two players, all in step, and what their results say."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from azsup_trainers.alphazero.compiler import Array
from azsup_trainers.alphazero.games.dots_and_boxes.rules import Board, draw_each, empty_positions
from azsup_trainers.alphazero.games.dots_and_boxes.scripted import GREEDY
from azsup_trainers.alphazero.search.players import Player, scripted
from azsup_trainers.common.workers import Beat

_Z_95 = 1.96


class Pairings(NamedTuple):
    """Games to play. Players are 0 and 1."""

    seeds: Array
    starters: Array

    def part(self, games: slice | Array) -> "Pairings":
        return Pairings(self.seeds[games], self.starters[games])


class Games(NamedTuple):
    starters: Array
    moves: Array  # [game, ply]
    margins: Array  # Player 0's boxes minus player 1's.

    @staticmethod
    def join(parts: Sequence["Games"]) -> "Games":
        return Games(*map(np.concatenate, zip(*parts, strict=True)))

    def confidence(self) -> float:
        """That player 0 takes more boxes than player 1, given `paired` games.

        It is 1 - p of a one-sided sign-flip test on each pair's total margin, in the normal
        approximation. A pair cancels its opening's luck, and a margin says more than a win.
        """
        pairs = self.margins[: len(self.margins) // 2 * 2].reshape(-1, 2).sum(1)
        return NormalDist().cdf(pairs.sum() / math.sqrt(max(1, np.square(pairs).sum())))


def paired(seeds: Array) -> Pairings:
    """A game for each seed, in pairs that have one opening and swap seats."""
    games = np.arange(len(seeds))
    return Pairings(seeds[games - games % 2], games % 2)


def opening_plies(board: Board) -> int:
    """Enough random moves that games differ, and too few to decide them."""
    return max(1, min(board.edges // 6, 8))


def play_games(
    board: Board,
    players: tuple[Player, Player],
    pairings: Pairings,
    opening: int,
    beat: Beat = lambda done: None,
) -> Games:
    """The first `opening` moves are random safe ones. `beat` gets the share of games played."""
    count = len(pairings.seeds)
    positions, movers = empty_positions(board, count), pairings.starters.copy()
    plies, margins = np.zeros(count, np.int64), np.zeros(count, np.int64)
    moves = np.zeros((count, board.edges), np.int64)

    def move(player: Player, games: Array) -> None:
        chosen, taken = positions[games], np.zeros(len(games), np.int64)
        edges = player(chosen, pairings.seeds[games] + plies[games])
        if edges.min() < 0 or chosen[np.arange(len(games)), edges].any():
            raise RuntimeError("a player chose an edge that is already drawn")
        draw_each(board, chosen, edges, taken)
        positions[games], moves[games, plies[games]] = chosen, edges
        margins[games] += np.where(movers[games], -taken, taken)
        movers[games] ^= taken == 0
        plies[games] += 1
        beat(len(games) / board.edges)

    for _ in range(opening):
        move(scripted(board, GREEDY), np.arange(count))
    while (going := plies < board.edges).any():
        # Whoever has more games waiting goes next, which keeps the batches large.
        turn = int(movers[going].mean() > 0.5)
        move(players[turn], np.flatnonzero(going & (movers == turn)))
    return Games(pairings.starters, moves, margins)


@dataclass(frozen=True)
class Score:
    wins: int
    draws: int
    losses: int

    @classmethod
    def of(cls, games: Games) -> "Score":
        return cls(*(int((np.sign(games.margins) == sign).sum()) for sign in (1, 0, -1)))

    @property
    def games(self) -> int:
        return self.wins + self.draws + self.losses

    @property
    def win_rate(self) -> float:
        """A draw counts as half."""
        return (self.wins + self.draws / 2) / self.games

    def interval(self, z: float = _Z_95) -> tuple[float, float]:
        """Wilson's interval for the win rate."""
        rate, pull = self.win_rate, z * z / self.games
        spread = math.sqrt(pull * rate * (1 - rate) + pull * pull / 4)
        low, high = ((rate + pull / 2 + way * spread) / (1 + pull) for way in (-1, 1))
        return max(0.0, low), min(1.0, high)

    def __str__(self) -> str:
        low, high = self.interval()
        return (
            f"+{self.wins} ={self.draws} -{self.losses}, {self.win_rate:.0%} ({low:.0%}-{high:.0%})"
        )
