import numpy as np
import pytest

from azsup_trainers.alphazero.game import Game
from azsup_trainers.alphazero.kernels.rules import make_board
from azsup_trainers.alphazero.kernels.solver import make_solver
from azsup_trainers.alphazero.network import Shape
from azsup_trainers.alphazero.players import NetworkPlayer, exact_values
from azsup_trainers.alphazero.strength import late_positions
from tests.trainers.alphazero.slow_twins import Hashed, Oracle, solved_positions

SHAPE = Shape(3, 3, "graph", 8, 1)


def test_with_exact_values_the_search_wins_every_solved_position(shared_data):
    board, cases = make_board(3, 3), solved_positions(shared_data, "3x3.jsonl")
    positions = np.stack([Game(board, case["moves"]).position for case in cases])
    edges = NetworkPlayer(board, Oracle(board, knows_moves=True), 8).judge(positions).edges
    assert all(edge in case["winning_moves"] for edge, case in zip(edges, cases, strict=True))


@pytest.mark.parametrize(
    ("make", "simulations", "solver_moves", "most_edges"),
    [
        (lambda board: Oracle(board, knows_moves=True), 24, 0, 16),
        (lambda board: Hashed(SHAPE), 2000, 0, 6),
        (lambda board: Hashed(SHAPE), 8, 14, 14),
    ],
    ids=["exact leaves", "finished games", "solver"],
)
def test_a_value_changes_sign_only_with_the_mover(make, simulations, solver_moves, most_edges):
    board = make_board(3, 3)
    positions, solver = (
        late_positions(board, 40, most_edges, np.random.default_rng(0)),
        make_solver(board),
    )
    verdicts = NetworkPlayer(board, make(board), simulations, solver_moves).judge(positions)
    for position, edge, value in zip(positions, *verdicts, strict=True):
        truth = exact_values(board, solver, position)
        assert truth[edge] == truth.max()
        assert value == pytest.approx(truth.max(), abs=0.5)


def test_every_simulation_evaluates_a_new_leaf_and_batches_span_the_trees():
    board, evaluator = make_board(5, 5), Hashed(Shape(5, 5, "graph", 8, 1))
    positions = np.stack([Game(board, [edge]).position for edge in range(3)])
    NetworkPlayer(board, evaluator, 200).judge(positions)
    assert [len(batch) for batch in evaluator.batches] == [3] * 201
    distinct = {batch[0].tobytes() for batch in evaluator.batches}
    assert len(distinct) > 190  # Two orders of moves can reach one position.
