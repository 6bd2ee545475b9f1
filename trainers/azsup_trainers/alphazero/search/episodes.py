"""Self-play games from first move to training targets. A tree that ends one starts the next."""

from typing import NamedTuple

import numpy as np

from azsup_trainers.alphazero.compiler import Array, kernel, kernel_part
from azsup_trainers.alphazero.games.dots_and_boxes.chains import NO_EDGE, capture, trace
from azsup_trainers.alphazero.games.dots_and_boxes.rules import Board, clear, copy, draw, edges_left
from azsup_trainers.alphazero.games.dots_and_boxes.scripted import casual_move
from azsup_trainers.alphazero.games.dots_and_boxes.solver import Solver
from azsup_trainers.alphazero.search.forest import Forest
from azsup_trainers.alphazero.search.tree import (
    back_up,
    chosen_edge,
    expand,
    init_root,
    is_solved,
    share_end,
)
from azsup_trainers.alphazero.seeds import derive, uniform

POLICY_ONE = 65535  # Policies are stored in 16 bits.
_LONGEST_OPENING = 0.7  # As a share of the edges.
_WILDEST_OPENING = 0.4  # The share of its moves that are not even greedy.
# Most moves come after the last safe one, and those are learned first. So only some are kept.
_FREE_CAPTURES_KEPT = 0.1
_ENDGAMES_KEPT = 0.3
_SEARCH_WEIGHT = 0.4  # In a value target, against the target of the position that followed.
_IDLE = -1

_TALLY = np.dtype([(name, np.int64) for name in ("started", "finished", "moves")])
_MOVE = np.dtype(
    [(name, np.int32) for name in ("game", "taken", "kept")]
    + [(name, np.float32) for name in ("value", "weight")]
)


class Episodes(NamedTuple):
    random_openings: float
    seeds: Array  # [game]
    playing: Array  # [tree]: its game
    tally: Array  # One record.
    # All games' moves, in the order that they were made.
    moves: Array
    drawn: Array
    policies: Array


def make_episodes(board: Board, forest: Forest, seeds: Array, random_openings: float) -> Episodes:
    most = len(seeds) * board.edges
    return Episodes(
        float(random_openings),
        seeds,
        np.full(len(forest.trees), _IDLE),
        np.zeros(1, _TALLY),
        np.zeros(most, _MOVE),
        np.zeros((most, board.edges), np.uint8),
        np.zeros((most, board.edges), np.uint16),
    )


@kernel_part
def _opening(board: Board, game_seed: int, random_openings: float) -> tuple[int, int]:
    """(its seed, its number of moves)."""
    seed = derive(game_seed, board.edges + 1)
    if uniform(seed, 0) >= random_openings:
        return seed, 0
    return seed, int(_LONGEST_OPENING * board.edges * uniform(seed, 2) ** 0.5)


@kernel
def opening_lengths(board: Board, seeds: Array, random_openings: float, lengths: Array) -> None:
    for game in range(len(seeds)):
        lengths[game] = _opening(board, seeds[game], random_openings)[1]


@kernel_part
def _open_game(board: Board, position: Array, game_seed: int, random_openings: float) -> None:
    clear(board, position)
    seed, moves = _opening(board, game_seed, random_openings)
    wildness = _WILDEST_OPENING * uniform(seed, 1)
    for ply in range(moves):
        greedy = uniform(seed, 3 + 2 * ply) > wildness
        draw(board, position, casual_move(board, position, greedy, derive(seed, 4 + 2 * ply)))


@kernel_part
def _write_policy(board: Board, forest: Forest, tree: int, policy: Array) -> None:
    """The root's improved policy, in which the noise has no part. Equal edges get equal shares."""
    position, actions = forest.positions[tree, 0], forest.actions[tree, 0]
    for move in range(forest.nodes[tree, 0].actions):
        policy[actions[move].edge] = POLICY_ONE * actions[move].share
    if capture(board, position)[0] == NO_EDGE:
        trace(board, position)
        for edge in range(board.edges):
            if not position[edge]:
                strand = board.strands[board.strand_of[edge]]
                if strand.length != 2:
                    policy[edge] = policy[strand.opening]


@kernel_part
def _play(board: Board, episodes: Episodes, game: int, position: Array, edge: int) -> int:
    """Make a move and log it. Returns its place in the log."""
    place: int = episodes.tally[0].moves
    episodes.tally[0].moves += 1
    copy(position, episodes.drawn[place])
    episodes.moves[place].game = game
    episodes.moves[place].taken = draw(board, position, edge)
    return place


@kernel_part
def _reach_decision(board: Board, episodes: Episodes, game: int, position: Array) -> bool:
    """Make the captures that need no search. Returns whether the game goes on."""
    for left in range(edges_left(board, position), 0, -1):
        take, decline = capture(board, position)
        if take == NO_EDGE or decline != NO_EDGE:
            return True
        place = _play(board, episodes, game, position, take)
        episodes.policies[place, take] = POLICY_ONE
        episodes.moves[place].kept = uniform(episodes.seeds[game], -left) < _FREE_CAPTURES_KEPT
    return False


@kernel_part
def _has_safe_move(board: Board, position: Array) -> bool:
    for edge in range(board.edges):
        fewest = min(position[board.ends[edge, 0]], position[board.ends[edge, 1]])
        if fewest > 2 and not position[edge]:
            return True
    return False


@kernel_part
def _play_searched_move(board: Board, forest: Forest, episodes: Episodes, tree: int) -> None:
    position = forest.positions[tree, 0]
    exact = is_solved(forest, tree, np.int64(0))  # type: ignore[arg-type]
    luck = uniform(episodes.seeds[episodes.playing[tree]], -edges_left(board, position))
    kept = luck < _ENDGAMES_KEPT or _has_safe_move(board, position)
    _write_policy(board, forest, tree, episodes.policies[episodes.tally[0].moves])
    place = _play(board, episodes, episodes.playing[tree], position, chosen_edge(forest, tree))
    move = episodes.moves[place]
    move.kept, move.value = kept, forest.nodes[tree, 0].value
    move.weight = 1.0 if exact else _SEARCH_WEIGHT


@kernel
def self_play_step(
    board: Board,
    solver: Solver,
    forest: Forest,
    episodes: Episodes,
    trees: Array,
    answers: Array,
    features: Array,
) -> int:
    """For these trees: take the last step's answers, and write the leaves that need one.

    `features` has a row a tree, or more.
    """
    tally, playing = episodes.tally[0], episodes.playing
    answered = asked = left = 0
    games_wait = tally.started < len(episodes.seeds)
    for tree in trees:
        left += games_wait or playing[tree] != _IDLE
    for tree in trees:
        if playing[tree] != _IDLE:
            answered += back_up(board, forest, tree, answers[answered:])
        elif not games_wait:
            continue
        position = forest.positions[tree, 0]
        rows = features[asked : share_end(features, asked, left)]
        left -= 1
        while playing[tree] != _IDLE or tally.started < len(episodes.seeds):
            if playing[tree] == _IDLE:
                playing[tree] = tally.started
                tally.started += 1
                _open_game(board, position, episodes.seeds[playing[tree]], episodes.random_openings)
            else:
                leaves = expand(board, solver, forest, tree, rows)
                asked += leaves
                if leaves:
                    break
                _play_searched_move(board, forest, episodes, tree)
            if _reach_decision(board, episodes, playing[tree], position):
                seed = derive(episodes.seeds[playing[tree]], edges_left(board, position))
                init_root(board, solver, forest, tree, seed)
            else:
                playing[tree] = _IDLE
                tally.finished += 1
    return asked


@kernel
def blend_values(moves: Array, following: Array) -> None:
    """Turn search values into targets, by TD(λ). `following` starts as a zero for each game."""
    for place in range(len(moves) - 1, -1, -1):
        move = moves[place]
        played = move.taken + following[move.game] if move.taken else -following[move.game]
        move.value = following[move.game] = move.weight * move.value + (1 - move.weight) * played
