"""Compiling every kernel, or loading it from the cache, before the work that needs it."""

import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from azsup_trainers.alphazero.games.dots_and_boxes import chains, features, rules, scripted
from azsup_trainers.alphazero.games.dots_and_boxes.solver import make_solver, solve
from azsup_trainers.alphazero.games.dots_and_boxes.wiring import wire
from azsup_trainers.alphazero.search import episodes, tree
from azsup_trainers.alphazero.search.forest import make_forest
from azsup_trainers.common.workers import Beat, WorkerPool

_PATIENCE_S = 600.0


def load_kernels(tick: Callable[[float], None] = lambda done: None) -> None:
    """Call each kernel once, on nothing."""
    board = rules.make_board(1, 1)
    solver, forest = make_solver(board, 1), make_forest(board, 1, 1, 0, 0)
    position, none = rules.empty_positions(board), rules.empty_positions(board, 0)
    numbers, answers = np.zeros(0, np.int64), np.zeros((0, 1), np.float32)
    rows, games = (
        features.empty_features(board, 0),
        episodes.make_episodes(board, forest, numbers, 0),
    )
    calls: list[Callable[[], object]] = [
        partial(rules.draw, board, position, 0),
        partial(rules.draw_each, board, none, numbers, numbers),
        partial(chains.take_free_boxes, board, position),
        partial(solve, board, solver, position),
        partial(features.describe_each, board, none, position, rows),
        partial(wire, board, rows),
        partial(scripted.scripted_moves, board, 0, none, numbers, position, numbers),
        partial(tree.search_step, board, solver, forest, numbers, answers, rows),
        partial(episodes.self_play_step, board, solver, forest, games, numbers, answers, rows),
        partial(episodes.opening_lengths, board, numbers, 0.0, numbers),
        partial(episodes.blend_values, games.moves, np.zeros(0, np.float32)),
    ]
    for call in calls:
        call()
        tick(0)
    if marker := _marker():
        with contextlib.suppress(OSError):
            marker.touch()


def _marker() -> Path | None:
    folder = getattr(getattr(solve, "stats", None), "cache_path", None)
    return Path(folder, "complete") if folder else None


def is_cached() -> bool:
    marker = _marker()
    return marker is not None and marker.exists()


def _compiler() -> Callable[[None, Beat], None]:
    return lambda _task, beat: load_kernels(beat)


def prepare_kernels(tick: Callable[[float], None], note: Callable[[str], None]) -> None:
    """`load_kernels`, but any compiling is done in a child, so that `tick` keeps being called."""
    if _marker() and not is_cached():
        note("compiling the search, once for this install; the time counts toward time_budget")
        with WorkerPool("compiler", 1, _compiler, stuck_after_s=_PATIENCE_S) as pool:
            pool.map([None], tick)
    load_kernels(tick)
