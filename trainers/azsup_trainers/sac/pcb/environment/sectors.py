"""How much of each of eight sectors around a part is taken up.

Each ray from the part's centre is a bit mask, a bit for each ring of equal area. That makes the
union of overlapping obstacles an OR, and crossing the board's edge an XOR.
"""

import math

import numpy as np

from azsup_trainers.common.kernels import kernel
from azsup_trainers.sac.pcb.environment.circuit import Array, Circuit, Layout
from azsup_trainers.sac.pcb.environment.geometry import rectangle

Frame = tuple[float, float, float, float]
"""Two unit vectors, x then y, along the sides of a part's body."""

SECTORS = 8
_RAYS_A_SECTOR = 6
_RAYS = SECTORS * _RAYS_A_SECTOR
_RINGS = 62
_ANGLES = ((np.arange(_RAYS) + 0.5) / _RAYS_A_SECTOR - 0.5) * 2 * math.pi / SECTORS
_COS, _SIN = np.cos(_ANGLES), np.sin(_ANGLES)


@kernel
def _rings(near: float, far: float, scale: float) -> int:
    """The bits between two distances. `scale` is the rings per unit of distance squared."""
    low = int(min(near * near * scale, _RINGS) + 0.5)
    high = int(min(far * far * scale, _RINGS) + 0.5)
    return (1 << high) - (1 << low)


@kernel
def _count(bits: int) -> int:
    count = 0
    while bits:  # LLVM turns this into one instruction.
        bits &= bits - 1
        count += 1
    return count


@kernel
def half_sizes(circuit: Circuit, layout: Layout, part: int, frame: Frame) -> tuple[float, float]:
    """Of a part's body, along the frame's axes."""
    _, _, cos, sin, width, height = rectangle(circuit.boxes, layout, part, circuit.parts[part].side)
    return (width, height) if abs(frame[0] * cos - frame[1] * sin) > 0.5 else (height, width)


@kernel
def sectors(circuit: Circuit, layout: Layout, part: int, frame: Frame, out: Array) -> None:
    """Fill `out[:8]` with the share of each sector of a disc that other parts or the world off
    the board take up, and `out[8:16]` with the same for the part's own body.

    The disc's radius is 1.5 times the part's length. Sector k is centred 45k degrees from the
    frame's x axis, toward its y axis.
    """
    x, y, side = layout[part, 0], layout[part, 1], circuit.parts[part].side
    width, height = half_sizes(circuit, layout, part, frame)
    radius = 3 * max(width, height)
    scale = _RINGS / radius**2
    rays, taken = np.empty((3, _RAYS)), np.zeros((2, _RAYS), np.int64)
    for ray in range(_RAYS):
        rays[0, ray] = _COS[ray] * frame[0] + _SIN[ray] * frame[2]
        rays[1, ray] = _COS[ray] * frame[1] + _SIN[ray] * frame[3]
        rays[2, ray] = _RINGS * max(abs(_COS[ray]) / width, abs(_SIN[ray]) / height) ** 2

    for wall in circuit.walls:
        x1, y1, x2, y2 = wall.x1 - x, wall.y1 - y, wall.x2 - x, wall.y2 - y
        if max(min(x1, x2), -max(x1, x2), min(y1, y2), -max(y1, y2)) > radius:
            continue
        for ray in range(_RAYS):
            dx, dy = rays[0, ray], rays[1, ray]
            first, second = dx * y1 - dy * x1, dx * y2 - dy * x2
            at = (x1 * y2 - x2 * y1) / (second - first)
            if (first > 0) != (second > 0) and at > 0:
                taken[0, ray] ^= _rings(at, math.inf, scale)
                taken[1, ray] ^= _rings(at, math.inf, rays[2, ray])

    for other in range(len(circuit.parts)):
        box_x, box_y, cos, sin, half_u, half_v = rectangle(circuit.boxes, layout, other, side)
        u, v = (box_x - x) * cos - (box_y - y) * sin, (box_x - x) * sin + (box_y - y) * cos
        if other == part or half_u < 0 or max(abs(u) - half_u, abs(v) - half_v) > radius:
            continue
        for ray in range(_RAYS):
            per_u = 1 / (rays[0, ray] * cos - rays[1, ray] * sin + 1e-12)
            per_v = 1 / (rays[0, ray] * sin + rays[1, ray] * cos + 1e-12)
            near = max(u * per_u - half_u * abs(per_u), v * per_v - half_v * abs(per_v), 0.0)
            far = min(u * per_u + half_u * abs(per_u), v * per_v + half_v * abs(per_v))
            if near < far:
                taken[0, ray] |= _rings(near, far, scale)
                taken[1, ray] |= _rings(near, far, rays[2, ray])

    for sector in range(SECTORS):
        disc, covered, area = 0, 0.0, 0.0
        for ray in range(sector * _RAYS_A_SECTOR, (sector + 1) * _RAYS_A_SECTOR):
            disc += _count(taken[0, ray])
            covered += _count(taken[1, ray]) / rays[2, ray]
            area += _RINGS / rays[2, ray]
        out[sector], out[SECTORS + sector] = disc / (_RINGS * _RAYS_A_SECTOR), covered / area
