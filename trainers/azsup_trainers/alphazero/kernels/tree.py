"""Gumbel tree search (Danihelka et al., 2022), on many trees at once.

Values are the mover's boxes minus the opponent's, of those still to come. A tree has one leaf
waiting at most, so a batch is made across trees and never repeats a leaf.
"""

import math
from typing import NamedTuple

import numpy as np

from azsup_trainers.alphazero.kernels.chains import NO_EDGE, follow, list_choices, trace
from azsup_trainers.alphazero.kernels.chance import uniform
from azsup_trainers.alphazero.kernels.compiler import Array, kernel, kernel_part
from azsup_trainers.alphazero.kernels.features import describe
from azsup_trainers.alphazero.kernels.rules import Board, boxes_left, copy
from azsup_trainers.alphazero.kernels.solver import Solver, solve

_MOST_CANDIDATES = 16
_NEVER = -1e4  # The logit of a move known to be worse.
_FOREST_BYTES = 512 * 2**20

_TREE = np.dtype([(name, np.int64) for name in ("size", "simulations", "waiting", "seed")])
_NODE = np.dtype(
    [(name, np.int32) for name in ("parent", "arm", "gain", "sign", "arms", "favourite")]
    + [("strands", np.int32)]
    + [(name, np.float32) for name in ("estimate", "unvisited", "value")]
)
_ARM = np.dtype(
    [(name, np.int16) for name in ("edge", "child")]
    + [("visits", np.int32)]
    + [(name, np.float32) for name in ("logit", "prior", "value", "share")]
)


class Forest(NamedTuple):
    simulations: int
    solver_moves: int  # Positions with no more strands than this are solved exactly.
    noise: float  # 1 samples the root's candidates from the prior; 0 takes the likeliest.
    logits_per_box: float
    trees: Array
    nodes: Array  # [tree, node]
    arms: Array  # [tree, node, move]
    positions: Array  # [tree, node, position]
    gumbels: Array  # [tree, move]
    choices: Array  # Scratch.


def make_forest(
    board: Board, trees: int, simulations: int, solver_moves: int, noise: float
) -> Forest:
    """It has fewer trees than asked for if they would take over `_FOREST_BYTES`."""
    nodes = simulations + 2
    trees = max(1, min(trees, _FOREST_BYTES // (nodes * board.edges * _ARM.itemsize)))
    return Forest(
        simulations,
        solver_moves,
        float(noise),
        3.0,
        np.zeros(trees, _TREE),
        np.zeros((trees, nodes), _NODE),
        np.zeros((trees, nodes, board.edges), _ARM),
        np.zeros((trees, nodes, board.edges + board.boxes + 1), np.uint8),
        np.zeros((trees, board.edges), np.float32),
        np.zeros(board.edges, np.int64),
    )


@kernel_part
def is_solved(forest: Forest, tree: int, index: int) -> bool:
    """Strands are counted, not edges: they are what the solver's time depends on."""
    return bool(forest.nodes[tree, index].strands <= forest.solver_moves)


@kernel_part
def _refresh(nodes: Array, index: int, arms: Array, logits_per_box: float) -> None:
    """From a node's arms: its improved policy (`share`), its value and the arm to try next."""
    node = nodes[index]
    visits, mass, total = 0, 1e-30, 0.0
    for move in range(node.arms):
        arm = arms[move]
        if arm.visits:
            visits += arm.visits
            mass += arm.prior
            total += arm.prior * arm.value
    node.unvisited = (node.estimate + visits * total / mass) / (1 + visits)
    top = -math.inf
    for move in range(node.arms):
        arm = arms[move]
        arm.share = arm.logit + logits_per_box * (arm.value if arm.visits else node.unvisited)
        top = max(top, arm.share)
    total = 0.0
    for move in range(node.arms):
        arm = arms[move]
        arm.share = math.exp(np.float32(max(arm.share - top, -30.0)))
        total += arm.share
    value, most_owed = 0.0, -math.inf
    for move in range(node.arms):
        arm = arms[move]
        arm.share /= total
        value += arm.share * (arm.value if arm.visits else node.unvisited)
        owed = arm.share - arm.visits / (1 + visits)
        if owed > most_owed:
            node.favourite, most_owed = move, owed
    node.value = value


@kernel_part
def _back_up(forest: Forest, tree: int, index: int) -> None:
    nodes = forest.nodes[tree]
    while index:
        node = nodes[index]
        index = np.int64(node.parent)  # type: ignore[assignment]
        arm = forest.arms[tree, index, node.arm]
        arm.visits += 1
        arm.value = node.gain + node.sign * node.value
        _refresh(nodes, index, forest.arms[tree, index], forest.logits_per_box)


@kernel_part
def _best_at_root(forest: Forest, tree: int, fewest: int, most: int) -> int:
    """Of the root's arms with so many visits, the best by noise, prior and value together."""
    root, best, best_score = forest.nodes[tree, 0], 0, -math.inf
    for move in range(root.arms):
        arm = forest.arms[tree, 0, move]
        if fewest <= arm.visits <= most:
            value = arm.value if arm.visits else root.unvisited
            score = forest.gumbels[tree, move] + arm.logit + forest.logits_per_box * value
            if score > best_score:
                best, best_score = move, score
    return best


@kernel_part
def _halving_level(done: int, simulations: int, arms: int) -> int:
    """Sequential halving: how many visits the arm for the next simulation has had."""
    running = min(arms, _MOST_CANDIDATES, max(2, simulations // 2))
    rounds, level = 1, 0
    while 1 << rounds < running:
        rounds += 1
    while True:
        each = max(1, simulations // (rounds * running))
        if done < each * running:
            return level + done // running
        done -= each * running
        level += each
        running = max(min(2, running), running // 2)


@kernel_part
def _add_arms(board: Board, forest: Forest, tree: int, index: int) -> int:
    node, position = forest.nodes[tree, index], forest.positions[tree, index]
    node.arms = count = list_choices(board, position, np.int64(node.strands), forest.choices)  # type: ignore[arg-type]
    for move in range(count):
        arm = forest.arms[tree, index, move]
        arm.edge, arm.child, arm.visits = forest.choices[move], 0, 0
    return count


@kernel_part
def plant(board: Board, solver: Solver, forest: Forest, tree: int, seed: int) -> None:
    """Start a search from `forest.positions[tree, 0]`."""
    state, root = forest.trees[tree], forest.nodes[tree, 0]
    position, arms = forest.positions[tree, 0], forest.arms[tree, 0]
    state.size, state.simulations, state.waiting = 1, 0, 0
    root.strands = trace(board, position)
    count = _add_arms(board, forest, tree, state.waiting)
    for move in range(count):
        forest.gumbels[tree, move] = -forest.noise * math.log(-math.log(uniform(seed, move)))
    if not is_solved(forest, tree, state.waiting):
        return
    state.simulations, state.waiting = forest.simulations, -1
    best, after = -board.boxes, forest.positions[tree, 1]
    for move in range(count):
        copy(position, after)
        gain, sign = follow(board, after, np.int64(arms[move].edge))  # type: ignore[arg-type]
        value = gain + sign * solve(board, solver, after)
        arms[move].value, arms[move].visits = value, 1
        best = max(best, value)
    for move in range(count):
        arms[move].logit = 0 if arms[move].value == best else _NEVER
        arms[move].share = arms[move].value == best
    root.value = best


@kernel_part
def grow(board: Board, solver: Solver, forest: Forest, tree: int, features: Array) -> bool:
    """Simulate until a leaf needs the network (True), and describe it; or to the end (False).

    It must directly follow `plant` or `absorb`: a position's strands are traced only once.
    """
    state, nodes = forest.trees[tree], forest.nodes[tree]
    while state.waiting < 0 and state.simulations < forest.simulations:
        level = _halving_level(state.simulations, forest.simulations, nodes[0].arms)
        state.simulations += 1
        index, move = 0, _best_at_root(forest, tree, level, level)
        while forest.arms[tree, index, move].child:
            index = forest.arms[tree, index, move].child
            if not nodes[index].arms:
                break
            move = nodes[index].favourite
        else:
            arm, leaf = forest.arms[tree, index, move], nodes[state.size]
            position = forest.positions[tree, state.size]
            copy(forest.positions[tree, index], position)
            leaf.parent, leaf.arm, leaf.arms = index, move, 0
            leaf.gain, leaf.sign = follow(board, position, np.int64(arm.edge))  # type: ignore[arg-type]
            index = arm.child = state.size
            state.size += 1
            leaf.strands = trace(board, position)
            if not is_solved(forest, tree, index):
                state.waiting = index
                _add_arms(board, forest, tree, state.waiting)
                break
            leaf.value = solve(board, solver, position)
        _back_up(forest, tree, index)
    if state.waiting < 0:
        return False
    strands: int = np.int64(nodes[state.waiting].strands)  # type: ignore[assignment]
    describe(board, forest.positions[tree, state.waiting], strands, features)
    return True


@kernel_part
def absorb(board: Board, forest: Forest, tree: int, answer: Array) -> None:
    """Give the waiting leaf the network's answer: a logit for each edge, and then a value."""
    index = forest.trees[tree].waiting
    forest.trees[tree].waiting = -1
    node, arms = forest.nodes[tree, index], forest.arms[tree, index]
    node.favourite = 0
    for move in range(node.arms):
        arms[move].logit = answer[arms[move].edge]
        if arms[move].logit > arms[node.favourite].logit:
            node.favourite = move
    top = arms[node.favourite].logit
    for move in range(node.arms):
        arms[move].prior = math.exp(max(arms[move].logit - top, np.float32(-30)))
    most = boxes_left(board, forest.positions[tree, index])
    node.value = node.estimate = node.unvisited = max(-most, min(most, answer[board.edges]))
    _back_up(forest, tree, index)


@kernel_part
def chosen_edge(forest: Forest, tree: int) -> int:
    most = 0
    for move in range(forest.nodes[tree, 0].arms):
        most = max(most, forest.arms[tree, 0, move].visits)
    # The simulations may have run out halfway through a round.
    best = _best_at_root(forest, tree, max(min(most, 1), most - 1), most)
    return np.int64(forest.arms[tree, 0, best].edge)  # type: ignore[return-value]


@kernel
def search_step(
    board: Board,
    solver: Solver,
    forest: Forest,
    edges: Array,
    answers: Array,
    features: Array,
) -> int:
    """Take the last step's answers, and write the leaves that need one. Returns how many.

    Before the first step, each tree has its position and seed, and a size of 0. A finished
    tree's move goes in `edges`, which starts as `NO_EDGE`.
    """
    answered = asked = 0
    for tree in range(len(edges)):
        state = forest.trees[tree]
        if edges[tree] != NO_EDGE:
            continue
        if state.size:
            absorb(board, forest, tree, answers[answered])
            answered += 1
        else:
            plant(board, solver, forest, tree, state.seed)
        if grow(board, solver, forest, tree, features[asked]):
            asked += 1
        else:
            edges[tree] = chosen_edge(forest, tree)
    return asked
