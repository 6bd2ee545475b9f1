"""Legalising and polishing a layout by simulated annealing.

Overlap is allowed at a price that rises as the layout cools, so that parts can slip past each
other early on and end up exactly `gap` apart.
"""

import math

import numpy as np

from azsup_trainers.common.kernels import kernel
from azsup_trainers.sac.pcb.environment.circuit import Array, Circuit, Layout
from azsup_trainers.sac.pcb.environment.geometry import edge_depth, on_board, pair_depth, turn
from azsup_trainers.sac.pcb.environment.wiring import board_hpwl, pad_position, part_hpwl

MOVES_A_PART = 30_000
Schedule = tuple[float, float, float, float]
"""The temperature at the start and the end, then the price of a mm of overlap; in mm of wire."""
GENTLE: Schedule = (1.0, 0.002, 1.5, 200.0)  # Suits passives around a locked IC.
FIRM: Schedule = (3.0, 0.005, 4.0, 300.0)  # Moves parts with many pins.
STRICT: Schedule = (10.0, 0.01, 40.0, 1000.0)  # Puts fitting in first.
_STAGES = 200
_SMALL_MM = 1.5
_EDGE_WEIGHT = 3.0


@kernel
def _between(low: float, high: float) -> float:
    return low + (high - low) * np.random.random()


@kernel
def _below(count: int) -> int:
    return int(count * np.random.random())


@kernel
def _pressure(circuit: Circuit, layout: Layout, part: int, gap: float, end: int) -> float:
    """A part's depth in the edge, in locked parts, and in movable ones before `end`.

    Large parts and the edge press harder. Otherwise a crowd of small parts, each of which could
    easily go elsewhere, squeezes a large one into its neighbour or off the board.
    """
    parts, own = circuit.parts, circuit.parts[part].reach
    total = _EDGE_WEIGHT * max(own / _SMALL_MM, 1.0) * edge_depth(circuit, layout, part, gap)
    for other in range(len(parts)):
        reach = own + parts[other].reach + 2 * gap
        dx, dy = layout[other, 0] - layout[part, 0], layout[other, 1] - layout[part, 1]
        if (
            dx * dx + dy * dy < reach * reach
            and other != part
            and (other < end or parts[other].locked)
        ):
            weight = max(min(own, parts[other].reach) / _SMALL_MM, 1.0)
            total += weight * pair_depth(circuit.boxes, layout, part, other, gap)
    return total


@kernel
def _relocate(
    circuit: Circuit, layout: Layout, part: int, pose: tuple[float, float, int], gap: float
) -> tuple[float, float]:
    """Move to (x, y) and turn by so many quarters. Returns the change in wire and in overlap."""
    end = len(circuit.parts)
    wire, overlap = part_hpwl(circuit, layout, part), _pressure(circuit, layout, part, gap, end)
    layout[part, 0], layout[part, 1] = pose[0], pose[1]
    turn(layout, part, pose[2])
    return (
        part_hpwl(circuit, layout, part) - wire,
        _pressure(circuit, layout, part, gap, end) - overlap,
    )


@kernel
def _propose(
    circuit: Circuit, layout: Layout, part: int, temperature: float
) -> tuple[float, float, int]:
    kind, own = np.random.random(), circuit.parts[part]
    x, y, quarters = layout[part, 0], layout[part, 1], 0
    reach = 2 * math.sqrt(temperature) * np.random.random() ** 2
    if kind < 0.3:
        quarters, reach = _below(4), own.reach * _between(0.0, 1.5)
    if kind < 0.12 and own.end_pad > own.first_pad:  # To somewhere near a pad that it is wired to.
        pad = own.first_pad + _below(own.end_pad - own.first_pad)
        x, y = pad_position(circuit.pads, layout, circuit.pads[pad].next)
        reach = own.reach * _between(1.0, 3.0)
    elif kind < 0.14:  # Far, to get out of a crowd.
        reach = own.reach * _between(2.0, 20.0)
    dx, dy = _between(-reach, reach), _between(-reach, reach)
    # Parts in a row can only slide along it.
    return x + (0.0 if kind > 0.8 else dx), y + (0.0 if 0.6 < kind <= 0.8 else dy), quarters


@kernel
def _copy(source: Array, source_row: int, target: Array, target_row: int) -> None:
    for column in range(4):
        target[target_row, column] = source[source_row, column]


@kernel
def anneal(
    circuit: Circuit,
    layout: Layout,
    movable: Array,
    gap: float,
    moves: int,
    seed: int,
    schedule: Schedule,
) -> Layout:
    """The legal layout with the least wire that was seen, or else the last. Changes `layout`.

    Every movable part's centre must start on the board.
    """
    np.random.seed(seed)
    hot, cold, cheap, dear = schedule
    wire, overlap = board_hpwl(circuit, layout), 0.0
    for part in movable:
        overlap += _pressure(circuit, layout, part, gap, part)
    best, best_wire = layout.copy(), wire if overlap < 1e-9 else math.inf
    before = np.empty((2, 4))
    for stage in range(_STAGES):
        done = stage / (_STAGES - 1)
        temperature, price = hot * (cold / hot) ** done, cheap * (dear / cheap) ** (done * done)
        for _ in range(moves // _STAGES):
            part = movable[_below(len(movable))]
            other = movable[_below(len(movable))] if np.random.random() < 0.12 else part
            _copy(layout, part, before, 0)
            _copy(layout, other, before, 1)
            if other == part:
                pose = _propose(circuit, layout, part, temperature)
                if not on_board(circuit.walls, pose[0], pose[1]):
                    continue
                more_wire, more_overlap = _relocate(circuit, layout, part, pose, gap)
            else:
                # Swapped, each lies along the other's old axis, one way round or the other.
                odd = int(abs(before[0, 2] * before[1, 2] + before[0, 3] * before[1, 3]) < 0.5)
                pose = (before[1, 0], before[1, 1], odd + 2 * _below(2))
                more_wire, more_overlap = _relocate(circuit, layout, part, pose, gap)
                pose = (before[0, 0], before[0, 1], odd + 2 * _below(2))
                change = _relocate(circuit, layout, other, pose, gap)
                more_wire, more_overlap = more_wire + change[0], more_overlap + change[1]
            cost = more_wire + price * more_overlap
            if cost > 0 and np.random.random() >= math.exp(-cost / temperature):
                _copy(before, 0, layout, part)
                _copy(before, 1, layout, other)
                continue
            wire, overlap = wire + more_wire, overlap + more_overlap
            if overlap < 1e-7 and wire < best_wire:
                best_wire = wire
                for index in movable:
                    _copy(layout, index, best, index)
    return best if best_wire < math.inf else layout
