"""Gumbel tree search (Danihelka et al., 2022), on many trees at once.

Values are the mover's boxes minus the opponent's, of those still to come. Within a round of
sequential halving, each candidate at the root gets one simulation, and none depends on another. So
a tree may have a round's leaves evaluated together, and still searches as it would one by one.
"""

import math

import numpy as np

from azsup_trainers.alphazero.compiler import Array, kernel, kernel_part
from azsup_trainers.alphazero.games.dots_and_boxes.chains import (
    NO_EDGE,
    follow,
    list_choices,
    trace,
)
from azsup_trainers.alphazero.games.dots_and_boxes.features import describe
from azsup_trainers.alphazero.games.dots_and_boxes.rules import Board, boxes_left, copy
from azsup_trainers.alphazero.games.dots_and_boxes.solver import Solver, solve
from azsup_trainers.alphazero.search.forest import Forest
from azsup_trainers.alphazero.seeds import uniform

MOST_CANDIDATES = 16
_NEVER = -1e4  # The logit of a move known to be worse.


@kernel_part
def is_solved(forest: Forest, tree: int, index: int) -> bool:
    """Strands are counted, not edges: they are what the solver's time depends on."""
    return bool(forest.nodes[tree, index].strands <= forest.solver_moves)


@kernel_part
def _refresh(nodes: Array, index: int, actions: Array, logits_per_box: float) -> None:
    """From a node's actions: its improved policy (`share`), its value and the next one to try."""
    node = nodes[index]
    visits, mass, total = 0, 1e-30, 0.0
    for move in range(node.actions):
        action = actions[move]
        if action.visits:
            visits += action.visits
            mass += action.prior
            total += action.prior * action.value
    node.unvisited = (node.estimate + visits * total / mass) / (1 + visits)
    top = -math.inf
    for move in range(node.actions):
        action = actions[move]
        action.share = action.logit + logits_per_box * (
            action.value if action.visits else node.unvisited
        )
        top = max(top, action.share)
    total = 0.0
    for move in range(node.actions):
        action = actions[move]
        action.share = math.exp(np.float32(max(action.share - top, -30.0)))
        total += action.share
    value, most_owed = 0.0, -math.inf
    for move in range(node.actions):
        action = actions[move]
        action.share /= total
        value += action.share * (action.value if action.visits else node.unvisited)
        owed = action.share - action.visits / (1 + visits)
        if owed > most_owed:
            node.favourite, most_owed = move, owed
    node.value = value


@kernel_part
def _back_up_path(forest: Forest, tree: int, index: int) -> None:
    nodes = forest.nodes[tree]
    while index:
        node = nodes[index]
        index = np.int64(node.parent)  # type: ignore[assignment]
        action = forest.actions[tree, index, node.action]
        action.visits, action.busy = action.visits + 1, 0
        action.value = node.gain + node.sign * node.value
        _refresh(nodes, index, forest.actions[tree, index], forest.logits_per_box)


@kernel_part
def _best_at_root(forest: Forest, tree: int, fewest: int, most: int) -> int:
    """Of the root's actions with so many visits, the best by noise, prior and value together."""
    root, best, best_score = forest.nodes[tree, 0], 0, -math.inf
    for move in range(root.actions):
        action = forest.actions[tree, 0, move]
        if fewest <= action.visits <= most and not action.busy:
            value = action.value if action.visits else root.unvisited
            score = forest.gumbels[tree, move] + action.logit + forest.logits_per_box * value
            if score > best_score:
                best, best_score = move, score
    return best


@kernel_part
def _halving_level(done: int, simulations: int, actions: int) -> int:
    """Sequential halving: how many visits the action for the next simulation has had."""
    running = min(actions, MOST_CANDIDATES, max(2, simulations // 2))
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
def _add_actions(board: Board, forest: Forest, tree: int, index: int) -> int:
    node, position = forest.nodes[tree, index], forest.positions[tree, index]
    node.actions = count = list_choices(board, position, np.int64(node.strands), forest.choices)  # type: ignore[arg-type]
    for move in range(count):
        action = forest.actions[tree, index, move]
        action.edge, action.child, action.visits, action.busy = forest.choices[move], 0, 0, 0
    return count


@kernel_part
def init_root(board: Board, solver: Solver, forest: Forest, tree: int, seed: int) -> None:
    """Start a search from `forest.positions[tree, 0]`."""
    state, root = forest.trees[tree], forest.nodes[tree, 0]
    position, actions = forest.positions[tree, 0], forest.actions[tree, 0]
    state.size, state.simulations, state.waiting = 1, 0, 0
    root.strands = trace(board, position)
    count = _add_actions(board, forest, tree, state.waiting)
    for move in range(count):
        forest.gumbels[tree, move] = -forest.noise * math.log(-math.log(uniform(seed, move)))
    if not is_solved(forest, tree, state.waiting):
        return
    state.simulations, state.waiting = forest.simulations, -1
    best, after = -board.boxes, forest.positions[tree, 1]
    for move in range(count):
        copy(position, after)
        gain, sign = follow(board, after, np.int64(actions[move].edge))  # type: ignore[arg-type]
        value = gain + sign * solve(board, solver, after)
        actions[move].value, actions[move].visits = value, 1
        best = max(best, value)
    for move in range(count):
        actions[move].logit = 0 if actions[move].value == best else _NEVER
        actions[move].share = actions[move].value == best
    root.value = best


@kernel_part
def _descend(board: Board, solver: Solver, forest: Forest, tree: int, move: int) -> int:
    """From a root move to a solved node, or to a new leaf with actions, which needs the network."""
    state, nodes, index = forest.trees[tree], forest.nodes[tree], 0
    while forest.actions[tree, index, move].child:
        index = forest.actions[tree, index, move].child
        if not nodes[index].actions:
            return index  # type: ignore[no-any-return]
        move = nodes[index].favourite
    action, new = forest.actions[tree, index, move], state.size
    leaf, position = nodes[new], forest.positions[tree, new]
    action.child, state.size = new, new + 1
    copy(forest.positions[tree, index], position)
    leaf.parent, leaf.action, leaf.actions = index, move, 0
    leaf.gain, leaf.sign = follow(board, position, np.int64(action.edge))  # type: ignore[arg-type]
    leaf.strands = trace(board, position)
    if is_solved(forest, tree, new):
        leaf.value = solve(board, solver, position)
    else:
        _add_actions(board, forest, tree, new)
    return new  # type: ignore[no-any-return]


@kernel_part
def expand(board: Board, solver: Solver, forest: Forest, tree: int, features: Array) -> int:
    """Simulate, and describe the leaves that need the network. Returns how many: 0 at the end.

    Call it straight after `init_root` or `back_up`: a position's strands are traced only once.
    """
    state, nodes = forest.trees[tree], forest.nodes[tree]
    if state.waiting == 0:
        describe(board, forest.positions[tree, 0], np.int64(nodes[0].strands), features[0])  # type: ignore[arg-type]
        return 1
    asked = round_level = 0
    while asked < len(features) and state.simulations < forest.simulations:
        level = _halving_level(state.simulations, forest.simulations, nodes[0].actions)
        if asked and level != round_level:
            break
        state.simulations += 1
        move = _best_at_root(forest, tree, level, level)
        index = _descend(board, solver, forest, tree, move)
        if not nodes[index].actions:
            _back_up_path(forest, tree, index)
            continue
        if not asked:
            state.waiting, round_level = index, level
        forest.actions[tree, 0, move].busy = 1
        strands: int = np.int64(nodes[index].strands)  # type: ignore[assignment]
        describe(board, forest.positions[tree, index], strands, features[asked])
        asked += 1
    return asked


@kernel_part
def back_up(board: Board, forest: Forest, tree: int, answers: Array) -> int:
    """Give each waiting leaf a row: a logit for each edge, and then a value. Returns how many."""
    state, answered = forest.trees[tree], 0
    for index in range(state.waiting, state.size):
        node, actions = forest.nodes[tree, index], forest.actions[tree, index]
        if not node.actions:
            continue
        answer, node.favourite = answers[answered], 0
        answered += 1
        for move in range(node.actions):
            actions[move].logit = answer[actions[move].edge]
            if actions[move].logit > actions[node.favourite].logit:
                node.favourite = move
        top = actions[node.favourite].logit
        for move in range(node.actions):
            actions[move].prior = math.exp(max(actions[move].logit - top, np.float32(-30)))
        most = boxes_left(board, forest.positions[tree, index])
        node.value = node.estimate = node.unvisited = max(-most, min(most, answer[board.edges]))
        _back_up_path(forest, tree, index)
    state.waiting = -1
    return answered


@kernel_part
def share_end(features: Array, asked: int, trees_left: int) -> int:
    """Where the rows that the next tree may fill end. What it leaves goes to those after it."""
    return asked + (len(features) - asked) // trees_left


@kernel_part
def chosen_edge(forest: Forest, tree: int) -> int:
    most = 0
    for move in range(forest.nodes[tree, 0].actions):
        most = max(most, forest.actions[tree, 0, move].visits)
    # The simulations may have run out halfway through a round.
    best = _best_at_root(forest, tree, max(min(most, 1), most - 1), most)
    return np.int64(forest.actions[tree, 0, best].edge)  # type: ignore[return-value]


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
    tree's move goes in `edges`, which starts as `NO_EDGE`. `features` has a row a tree, or more.
    """
    answered = asked = left = 0
    for edge in edges:
        left += edge == NO_EDGE
    for tree in range(len(edges)):
        state = forest.trees[tree]
        if edges[tree] != NO_EDGE:
            continue
        if state.size:
            answered += back_up(board, forest, tree, answers[answered:])
        else:
            init_root(board, solver, forest, tree, state.seed)
        rows = features[asked : share_end(features, asked, left)]
        leaves = expand(board, solver, forest, tree, rows)
        asked, left = asked + leaves, left - 1
        if not leaves:
            edges[tree] = chosen_edge(forest, tree)
    return asked
