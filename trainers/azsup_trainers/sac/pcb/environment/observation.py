"""What a part sees.

Everything is in the part's own frame: x along its longer side, and both axes pointing the way
that its wires pull. So a board that is turned or mirrored looks the same, and one lesson serves
for all eight. Lengths are on a log scale, which keeps a large board near what training saw.
"""

import math

import numpy as np

from azsup_trainers.common.kernels import kernel
from azsup_trainers.sac.pcb.environment.circuit import Array, Circuit, Layout
from azsup_trainers.sac.pcb.environment.geometry import intrusion, rectangle, turn
from azsup_trainers.sac.pcb.environment.sectors import Frame, half_sizes, sectors
from azsup_trainers.sac.pcb.environment.wiring import (
    own_wire,
    pad_position,
    pad_pulls,
    pulls,
    way_out,
)

# Where each group of values starts. Trained policies depend on this order.
PULL, CENTRE, ENDS, SIZE, COSTS = 16, 18, 20, 40, 42
TURNS, SLOPES, CLEARANCE, NEAREST = 44, 48, 52, 56
OBSERVATIONS = 64

_PROBE_MM = 0.5
_FAR_MM = 12.0


@kernel
def wire_cost(circuit: Circuit, layout: Layout, part: int) -> float:
    """Concave, so that the last millimetre counts for more than the first."""
    return math.log1p(own_wire(circuit, layout, part) / 4)


@kernel
def overlap_cost(circuit: Circuit, layout: Layout, part: int, gap: float) -> float:
    """Steep at first touch, and still rising in the middle of a large part, to show the way out."""
    deep = intrusion(circuit, layout, part, gap)
    return 0.5 * min(deep / 0.3, 1.0) + 0.5 * math.log1p(deep)


@kernel
def _squash(length: float) -> float:
    return math.copysign(math.log1p(abs(length)), length) * 0.7


@kernel
def _put(out: Array, at: int, frame: Frame, x: float, y: float) -> None:
    length = math.sqrt(x * x + y * y) + 1e-9
    scale = _squash(length) / length
    out[at], out[at + 1] = (
        (x * frame[0] + y * frame[1]) * scale,
        (x * frame[2] + y * frame[3]) * scale,
    )


@kernel
def observe(circuit: Circuit, layout: Layout, part: int, gap: float, out: Array) -> Frame:
    """Fill `out`, and return the frame, which the part's action is also in."""
    pull_x, pull_y, centre_x, centre_y = pulls(circuit, layout, part)
    _, _, cos, sin, width, height = rectangle(circuit.boxes, layout, part, circuit.parts[part].side)
    long_x, long_y = (cos, -sin) if width >= height else (sin, cos)
    along = math.copysign(1.0, pull_x * long_x + pull_y * long_y)
    across = math.copysign(1.0, pull_y * long_x - pull_x * long_y)
    frame = (along * long_x, along * long_y, -across * long_y, across * long_x)

    sectors(circuit, layout, part, frame, out)
    _put(out, PULL, frame, pull_x, pull_y)
    _put(out, CENTRE, frame, centre_x, centre_y)
    _ends(circuit, layout, part, frame, out)
    out[SIZE], out[SIZE + 1] = _squash(max(width, height)), _squash(min(width, height))
    out[COSTS] = wire_cost(circuit, layout, part)
    out[COSTS + 1] = overlap_cost(circuit, layout, part, gap)
    _trials(circuit, layout, part, frame, gap, out)
    _surroundings(circuit, layout, part, frame, gap, out)
    return frame


@kernel
def _ends(circuit: Circuit, layout: Layout, part: int, frame: Frame, out: Array) -> None:
    """For each end of the part, means over its pads: the vector to the rest of the net; to the
    nearest locked pad; and to where a wire from that pad leaves its part, and which way.
    """
    pads = circuit.pads
    for end in range(2):
        sums, wired, anchored = np.zeros(8), 0, 0
        for pad in range(circuit.parts[part].first_pad, circuit.parts[part].end_pad):
            x, y = pad_position(pads, layout, pad)
            ahead = (x - layout[part, 0]) * frame[0] + (y - layout[part, 1]) * frame[1]
            to_box_x, to_box_y, anchor = pad_pulls(circuit, layout, pad)
            if (ahead < -1e-6) != end or to_box_x == math.inf:
                continue
            sums[0], sums[1], wired = sums[0] + to_box_x, sums[1] + to_box_y, wired + 1
            if anchor >= 0:
                at_x, at_y = pad_position(pads, layout, anchor)
                out_x, out_y, far = way_out(circuit, layout, anchor)
                dx, dy, anchored = at_x - x, at_y - y, anchored + 1
                values = (dx, dy, dx + far * out_x, dy + far * out_y, out_x, out_y)
                for index in range(6):
                    sums[2 + index] += values[index]
        at = ENDS + 10 * end
        out[at], out[at + 1] = wired > 0, anchored > 0
        for index in range(0, 8, 2):
            count = max(anchored if index else wired, 1)
            _put(out, at + 2 + index, frame, sums[index] / count, sums[index + 1] / count)


@kernel
def _trials(
    circuit: Circuit, layout: Layout, part: int, frame: Frame, gap: float, out: Array
) -> None:
    """What each turn, and a short move each way, would do to the part's wire."""
    now = own_wire(circuit, layout, part)
    turn(layout, part, 1)
    left, out[TURNS + 3] = (
        own_wire(circuit, layout, part),
        overlap_cost(circuit, layout, part, gap),
    )
    turn(layout, part, 1)
    out[TURNS] = _squash(own_wire(circuit, layout, part) - now)
    turn(layout, part, 1)
    right = own_wire(circuit, layout, part)
    turn(layout, part, 1)
    out[TURNS + 1], out[TURNS + 2] = (
        _squash(min(left, right) - now),
        _squash(max(left, right) - now),
    )
    x, y = layout[part, 0], layout[part, 1]
    for way in range(4):
        step = -_PROBE_MM if way % 2 else _PROBE_MM
        dx, dy = (frame[0], frame[1]) if way < 2 else (frame[2], frame[3])
        layout[part, 0], layout[part, 1] = x + step * dx, y + step * dy
        out[SLOPES + way] = _squash((own_wire(circuit, layout, part) - now) / _PROBE_MM)
    layout[part, 0], layout[part, 1] = x, y


@kernel
def _surroundings(
    circuit: Circuit, layout: Layout, part: int, frame: Frame, gap: float, out: Array
) -> None:
    """How far the part can slide each way, and how far it is from passing each side of the
    nearest locked part and of the nearest movable one.
    """
    x, y, side = layout[part, 0], layout[part, 1], circuit.parts[part].side
    width, height = half_sizes(circuit, layout, part, frame)
    out[CLEARANCE : CLEARANCE + 4] = _FAR_MM
    out[NEAREST : NEAREST + 8] = 0.0
    nearest_locked = nearest_movable = math.inf
    for other in range(len(circuit.parts)):
        box_x, box_y, cos, sin, half_u, half_v = rectangle(circuit.boxes, layout, other, side)
        if other == part or half_u < 0:
            continue
        dx = (box_x - x) * frame[0] + (box_y - y) * frame[1]
        dy = (box_x - x) * frame[2] + (box_y - y) * frame[3]
        same, crossed = abs(frame[0] * cos - frame[1] * sin), abs(frame[0] * sin + frame[1] * cos)
        reach_x = half_u * same + half_v * crossed + width + gap
        reach_y = half_u * crossed + half_v * same + height + gap
        free_x, free_y = abs(dx) - reach_x, abs(dy) - reach_y
        # A box that is only brushed from the side is not in the way.
        if free_y < min(free_x, 0.0):
            out[CLEARANCE + (dx < 0)] = min(out[CLEARANCE + (dx < 0)], free_x)
        elif free_x < 0:
            out[CLEARANCE + 2 + (dy < 0)] = min(out[CLEARANCE + 2 + (dy < 0)], free_y)
        distance = max(free_x, free_y)
        if circuit.parts[other].locked and distance < nearest_locked:
            nearest_locked, at = distance, NEAREST
        elif not circuit.parts[other].locked and distance < nearest_movable:
            nearest_movable, at = distance, NEAREST + 4
        else:
            continue
        out[at], out[at + 1] = dx - reach_x, dx + reach_x
        out[at + 2], out[at + 3] = dy - reach_y, dy + reach_y

    for wall in circuit.walls:
        x1 = (wall.x1 - x) * frame[0] + (wall.y1 - y) * frame[1]
        y1 = (wall.x1 - x) * frame[2] + (wall.y1 - y) * frame[3]
        x2 = (wall.x2 - x) * frame[0] + (wall.y2 - y) * frame[1]
        y2 = (wall.x2 - x) * frame[2] + (wall.y2 - y) * frame[3]
        if (y1 > 0) != (y2 > 0):
            hit = (x1 * y2 - x2 * y1) / (y2 - y1)
            at = CLEARANCE + (hit < 0)
            out[at] = min(out[at], abs(hit) - width - gap / 2)
        if (x1 > 0) != (x2 > 0):
            hit = (x2 * y1 - x1 * y2) / (x2 - x1)
            at = CLEARANCE + 2 + (hit < 0)
            out[at] = min(out[at], abs(hit) - height - gap / 2)

    for at in range(CLEARANCE, CLEARANCE + 4):
        out[at] /= abs(out[at]) + 0.7
    for at in range(NEAREST, NEAREST + 8):
        out[at] = _squash(out[at])
