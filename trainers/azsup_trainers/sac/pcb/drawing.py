"""Pictures of layouts: SVG for a file, and text for the dashboard."""

import html
import math
from collections.abc import Iterator, Sequence

import numpy as np

from azsup_trainers.sac.pcb.board import BACK, Board, Point, Poses, to_board

_PANEL, _MARGIN, _CAPTION = 520, 16, 28
_STYLE = """
text { font-family: sans-serif; fill: #222 }
.board { fill: #e3efe4; stroke: #2f6b3a }
.front { fill: #f0b27a; stroke: #a35a12 }
.back { fill: #8fb8e8; stroke: #2a5d9c; stroke-dasharray: 4 2 }
.locked { fill: #b8b8b8; stroke: #555 }
polygon { fill-opacity: 0.7 }
.wire { stroke: #8a1c4a; fill: none }
circle { fill: #8a1c4a }
"""


def _corners(board: Board, poses: Poses, part: int) -> list[Point]:
    width, height = board.parts[part].width / 2, board.parts[part].height / 2
    signs = ((-1, -1), (1, -1), (1, 1), (-1, 1))
    return [to_board(poses[part], a * width, b * height) for a, b in signs]


def _airwires(pads: Sequence[Point]) -> Iterator[tuple[Point, Point]]:
    """A minimum spanning tree, as a ratsnest is."""
    points = np.array(pads)
    distance, parent = np.full(len(pads), np.inf), np.zeros(len(pads), int)
    is_left, newest = np.arange(len(pads)) > 0, 0
    while is_left.any():
        to_newest = np.hypot(*(points - points[newest]).T)
        parent[to_newest < distance] = newest
        distance = np.minimum(distance, to_newest)
        newest = int(np.where(is_left, distance, np.inf).argmin())
        is_left[newest] = False
        yield pads[parent[newest]], pads[newest]


def _loops(board: Board) -> Iterator[list[Point]]:
    """The outline's segments, chained."""
    neighbours: dict[Point, list[Point]] = {}
    for x1, y1, x2, y2 in board.outline.tolist():
        neighbours.setdefault((x1, y1), []).append((x2, y2))
        neighbours.setdefault((x2, y2), []).append((x1, y1))
    for start in neighbours:
        path = [start]
        while neighbours[path[-1]]:
            path.append(neighbours[path[-1]].pop())
            neighbours[path[-1]].remove(path[-2])
        if len(path) > 1:
            yield path


def _panel(board: Board, poses: Poses, low: Poses, scale: float) -> Iterator[str]:
    def pixels(point: Sequence[float] | Poses) -> tuple[float, float]:
        return round((point[0] - low[0]) * scale, 1), round((point[1] - low[1]) * scale, 1)

    def path(points: Sequence[Point]) -> str:
        return " ".join("{},{}".format(*pixels(point)) for point in points)

    loops = " ".join(f"M {path(points)} Z" for points in _loops(board))
    yield f'<path class="board" fill-rule="evenodd" d="{loops}"/>'
    for index, part in sorted(enumerate(board.parts), key=lambda each: -each[1].side):
        kind = "locked" if part.locked else "back" if part.side == BACK else "front"
        yield f'<polygon class="{kind}" points="{path(_corners(board, poses, index))}"/>'
    for net in board.signal_nets().values():
        pads = [to_board(poses[part], pad.u, pad.v) for part, pad in net]
        wires = " ".join(f"M {path(wire)}" for wire in _airwires(pads))
        yield f'<path class="wire" d="{wires}"/>'
        yield from ('<circle cx="{}" cy="{}" r="1.8"/>'.format(*pixels(pad)) for pad in pads)
    for part, pose in zip(board.parts, poses, strict=True):
        size = min(max(0.5 * scale * min(part.width, part.height), 6), 13)
        x, y = pixels(pose)
        place = f'x="{x}" y="{y + size / 3:.1f}" font-size="{size:.1f}" text-anchor="middle"'
        yield f"<text {place}>{html.escape(part.name)}</text>"


def svg(rows: Sequence[tuple[Board, Sequence[tuple[str, Poses]]]]) -> bytes:
    """A row for each board, of captioned layouts on one scale."""
    body, top = [], 0.0
    for board, layouts in rows:
        parts = range(len(board.parts))
        corners = [at for _, poses in layouts for i in parts for at in _corners(board, poses, i)]
        everything = np.vstack([corners, *board.bounds])
        low, size = everything.min(0), np.ptp(everything, axis=0)
        scale = _PANEL / size.max()
        for column, (caption, poses) in enumerate(layouts):
            left = _MARGIN + column * (_PANEL + _MARGIN)
            body.append(f'<g transform="translate({left} {top + _CAPTION:.1f})">')
            body.append(f'<text y="-9" font-size="13">{html.escape(caption)}</text>')
            body += [*_panel(board, poses, low, scale), "</g>"]
        top += _CAPTION + size[1] * scale + _MARGIN
    width = _MARGIN + max(len(layouts) for _, layouts in rows) * (_PANEL + _MARGIN)
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top:.0f}">'
    paper = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([head, f"<style>{_STYLE}</style>", paper, *body, "</svg>\n"]).encode()


def text(board: Board, poses: Poses, columns: int = 56, rows: int = 24) -> str:
    """A character is about twice as tall as it is wide."""
    low, high = board.bounds
    scale = min((columns - 1) / (high - low)[0], 2 * (rows - 1) / (high - low)[1])

    def cell(point: Sequence[float] | Poses) -> tuple[int, int]:
        return round((point[0] - low[0]) * scale), round((point[1] - low[1]) * scale / 2)

    grid: dict[tuple[int, int], str] = {}
    for start, end in board.outline.reshape(-1, 2, 2):
        along = np.linspace(start, end, math.ceil(math.dist(start, end) * scale) + 1)
        grid |= dict.fromkeys(map(cell, along), "·")
    for index, part in sorted(enumerate(board.parts), key=lambda each: -each[1].side):
        corners = np.array(_corners(board, poses, index))
        (left, top), (right, bottom) = cell(corners.min(0)), cell(corners.max(0))
        across, down = range(left, max(right, left + 1)), range(top, max(bottom, top + 1))
        shade = "▓" if part.locked else "░" if part.side == BACK else "▒"
        grid |= {(x, y): shade for x in across[:columns] for y in down[:rows]}
        name = part.name.encode("ascii", "replace").decode()[: len(across)]
        first = left + (len(across) - len(name)) // 2
        grid |= {(first + at, down[len(down) // 2]): char for at, char in enumerate(name)}
    last_column, last_row = cell(high)
    return "\n".join(
        "".join(grid.get((x, y), " ") for x in range(last_column + 1)).rstrip()
        for y in range(last_row + 1)
    )
