"""The positions that self-play has produced, and batches of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from azsup_trainers.alphazero.compiler import Array
from azsup_trainers.alphazero.games.dots_and_boxes.features import describe_each, empty_features
from azsup_trainers.alphazero.games.dots_and_boxes.rules import Board, empty_positions, symmetries
from azsup_trainers.alphazero.search.episodes import POLICY_ONE

_WINDOW_SHARE = 0.4  # Of all positions so far: early games soon stop being worth learning from.


class Samples(NamedTuple):
    drawn: Array  # [sample, edge] uint8
    policies: Array  # [sample, edge] uint16
    values: Array  # [sample] float32

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        return Samples(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


class Batch(NamedTuple):
    features: Array
    policies: Array  # Each row sums to 1.
    values: Array


class Replay:
    def __init__(self, board: Board) -> None:
        self._board, self._symmetries = board, symmetries(board)
        table = np.zeros((0, board.edges), np.uint8)
        self.samples = Samples(table, table.astype(np.uint16), np.zeros(0, np.float32))
        self.seen = 0

    def __len__(self) -> int:
        return len(self.samples.values)

    def extend(self, new: Samples, capacity: int) -> None:
        """Add positions, and forget the oldest beyond a window that grows to `capacity`."""
        self.seen += len(new.values)
        window = min(capacity, max(2 * len(new.values), int(_WINDOW_SHARE * self.seen), 1))
        self.samples = Samples(*(array[-window:] for array in Samples.join([self.samples, new])))

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        """Random positions, each under a random symmetry of the board."""
        picks = rng.integers(len(self), size=count)
        turned = self._symmetries[rng.integers(len(self._symmetries), size=count)]
        places = turned + self._board.edges * picks[:, None]
        features = empty_features(self._board, count)
        drawn = self.samples.drawn.take(places)
        describe_each(self._board, drawn, empty_positions(self._board), features)
        policies = self.samples.policies.take(places).astype(np.float32) / POLICY_ONE
        policies /= policies.sum(1, keepdims=True)
        return Batch(features, policies, self.samples.values[picks])

    def state_dict(self) -> dict[str, Any]:
        return {"seen": self.seen, **self.samples._asdict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seen = state["seen"]
        self.samples = Samples(*(state[name] for name in Samples._fields))
