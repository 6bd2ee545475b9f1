"""What a part sees.

Everything is in the part's own frame: x along its longer side, and both axes pointing the way
that its wires pull. So a board that is turned or mirrored looks the same, and one lesson serves
for all eight. Lengths are on a log scale, which keeps a large board near what training saw.
"""

import math

from azsup_trainers.common.kernels import kernel
from azsup_trainers.sac.pcb.circuit import Array, Circuit, Layout
from azsup_trainers.sac.pcb.geometry import intrusion, rectangle, turn
from azsup_trainers.sac.pcb.sectors import Frame, half_sizes, sectors
from azsup_trainers.sac.pcb.wiring import pad_position, pad_pulls, part_hpwl, pulls

# Where each group of values starts. Trained policies depend on this order.
PULL, CENTRE, ENDS, SIZE, COSTS, TURNS, SLOPES, CLEARANCE, NEAREST = (
    16,
    18,
    20,
    32,
    34,
    36,
    40,
    44,
    48,
)
OBSERVATIONS = 56

_PROBE_MM = 0.5
_FAR_MM = 12.0


@kernel
def wire_cost(circuit: Circuit, layout: Layout, part: int) -> float:
    """Concave, so that the last millimetre counts for more than the first."""
    return math.log1p(max(part_hpwl(circuit, layout, part) - circuit.parts[part].floor, 0.0) / 4)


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
    """For each end of the part and each of `pad_pulls`: whether there is any, and their mean."""
    for end in range(2):
        box_x = box_y = anchor_x = anchor_y = 0.0
        boxes = anchors = 0
        for pad in range(circuit.parts[part].first_pad, circuit.parts[part].end_pad):
            x, y = pad_position(circuit.pads, layout, pad)
            if ((x - layout[part, 0]) * frame[0] + (y - layout[part, 1]) * frame[1] < -1e-6) != end:
                continue
            to_box_x, to_box_y, to_anchor_x, to_anchor_y = pad_pulls(circuit, layout, pad)
            if to_box_x < math.inf:
                box_x, box_y, boxes = box_x + to_box_x, box_y + to_box_y, boxes + 1
            if to_anchor_x < math.inf:
                anchor_x, anchor_y = anchor_x + to_anchor_x, anchor_y + to_anchor_y
                anchors += 1
        at = ENDS + 6 * end
        out[at], out[at + 3] = boxes > 0, anchors > 0
        _put(out, at + 1, frame, box_x / max(boxes, 1), box_y / max(boxes, 1))
        _put(out, at + 4, frame, anchor_x / max(anchors, 1), anchor_y / max(anchors, 1))


@kernel
def _trials(
    circuit: Circuit, layout: Layout, part: int, frame: Frame, gap: float, out: Array
) -> None:
    """What each turn, and a short move each way, would do to the part's wire."""
    now = part_hpwl(circuit, layout, part)
    turn(layout, part, 1)
    left, out[TURNS + 3] = (
        part_hpwl(circuit, layout, part),
        overlap_cost(circuit, layout, part, gap),
    )
    turn(layout, part, 1)
    out[TURNS] = _squash(part_hpwl(circuit, layout, part) - now)
    turn(layout, part, 1)
    right = part_hpwl(circuit, layout, part)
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
        out[SLOPES + way] = _squash((part_hpwl(circuit, layout, part) - now) / _PROBE_MM)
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
