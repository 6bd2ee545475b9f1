"""Self-play: many games in step, in this process or in workers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from azsup_trainers.alphazero.evaluator import Evaluator, make_evaluator
from azsup_trainers.alphazero.kernels.compiler import Array
from azsup_trainers.alphazero.kernels.episodes import blend_values, make_episodes, self_play_step
from azsup_trainers.alphazero.kernels.features import empty_features
from azsup_trainers.alphazero.kernels.rules import Board
from azsup_trainers.alphazero.kernels.solver import Solver, make_solver
from azsup_trainers.alphazero.kernels.tree import make_forest
from azsup_trainers.alphazero.network import Shape, Weights
from azsup_trainers.alphazero.replay import Samples
from azsup_trainers.alphazero.settings import AlphaZeroSettings
from azsup_trainers.common.device import Compute, open_device
from azsup_trainers.common.workers import Beat, WorkerPool

_SOLVER_TABLE_BITS = 18
_MOST_GAMES_A_TASK = 8192


class Played(NamedTuple):
    samples: Samples
    evaluations: int
    """Simulations that reached the network: each a new position in its tree."""


def play(
    board: Board,
    solver: Solver,
    evaluator: Evaluator,
    settings: AlphaZeroSettings,
    seeds: Array,
    beat: Beat,
) -> Played:
    """Play a game for each seed. `beat` is called after every step, with the games it ended."""
    trees = min(settings.parallel_games, len(seeds))
    forest = make_forest(board, trees, settings.simulations, settings.solver_edges, noise=1)
    episodes = make_episodes(board, forest, seeds, settings.random_openings)
    lanes = np.array_split(np.arange(len(forest.trees)), evaluator.lanes)
    features = [empty_features(board, len(lane)) for lane in lanes]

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
        for lane, count in enumerate(waiting):
            if count:
                evaluations += count
                waiting[lane] = step(lane, evaluator.collect(lane))
        before, finished = finished, int(episodes.tally[0]["finished"])
        beat(finished - before)
    beat(len(seeds) - finished)

    moves = episodes.moves[: episodes.tally[0]["moves"]]
    blend_values(moves, np.zeros(len(seeds), np.float32))
    kept = np.flatnonzero(moves["kept"])
    kept = kept[np.argsort(moves["game"][kept], kind="stable")]
    samples = Samples(episodes.drawn[kept], episodes.policies[kept], moves["value"][kept])
    return Played(samples, evaluations)


@dataclass(frozen=True)
class _Task:
    weights: Weights
    settings: AlphaZeroSettings
    seeds: Array


class _Player:
    def __init__(self, shape: Shape, compute: Compute, graphs: bool) -> None:
        self._board = shape.board()
        self._solver = make_solver(self._board, _SOLVER_TABLE_BITS)
        self._evaluator = make_evaluator(shape, compute, graphs)

    def __call__(self, task: _Task, beat: Beat) -> Played:
        self._evaluator.load(task.weights)
        return play(self._board, self._solver, self._evaluator, task.settings, task.seeds, beat)


def _start_worker(shape: Shape, precision: str) -> _Player:
    return _Player(shape, open_device("cpu", precision), graphs=False)


class SelfPlay:
    """On a GPU, or with `workers=0`, the games are played in this process."""

    def __init__(
        self, settings: AlphaZeroSettings, compute: Compute, note: Callable[[str], None] = print
    ) -> None:
        shape = Shape.of(settings.model_dump())
        self._workers = 0 if compute.is_cuda else settings.workers
        self.pool: WorkerPool[_Task, Played] = WorkerPool(
            "self-play",
            self._workers,
            partial(_start_worker, shape, compute.precision),
            environment={"CUDA_VISIBLE_DEVICES": ""},
            note=note,
        )
        self._here = None if self._workers else _Player(shape, compute, settings.cuda_graphs)

    def close(self) -> None:
        self.pool.close()

    def play(
        self, weights: Weights, settings: AlphaZeroSettings, seeds: Array, tick: Beat
    ) -> Played:
        processes = max(1, self._workers)
        count = processes * -(-len(seeds) // (processes * _MOST_GAMES_A_TASK))
        parts = np.array_split(seeds, min(count, len(seeds)))
        tasks = [_Task(weights, settings, part) for part in parts]
        if self._here:
            results = [self._here(task, tick) for task in tasks]
        else:
            results = self.pool.map(tasks, tick)
        samples = Samples.join([result.samples for result in results])
        return Played(samples, sum(result.evaluations for result in results))
