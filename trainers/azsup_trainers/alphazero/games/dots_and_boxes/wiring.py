"""A batch of positions as one graph of strands and the hubs where they meet.

Each position is a hub for all of its strands, and so is each junction: a box with three or four
sides left. Links are listed both ways, as `embedding_bag` wants them.
"""

from typing import NamedTuple

import numpy as np

from azsup_trainers.alphazero.compiler import Array, kernel
from azsup_trainers.alphazero.games.dots_and_boxes.chains import trace
from azsup_trainers.alphazero.games.dots_and_boxes.features import KINDS_PER_EDGE, strand_kind
from azsup_trainers.alphazero.games.dots_and_boxes.rules import Board, clear, draw, empty_positions


class Wiring(NamedTuple):
    kinds: Array  # [strand, family]
    strand_of: Array  # [position, edge]. Strand 0 is a spare, for the drawn edges.
    hubs: Array  # Each strand's, end to end,
    hub_starts: Array  # and where each strand's begin.
    members: Array  # Each hub's strands: the positions', and then the junctions'.
    member_starts: Array


def wire(board: Board, rows: Array) -> Wiring:
    """From rows of features."""
    strands = len(rows) + int(np.count_nonzero(rows[:, : board.edges])) + 1
    shapes = [(strands, KINDS_PER_EDGE), (len(rows), board.edges), (3 * strands,), (strands,)]
    shapes += [(2 * strands,), (len(rows) * (board.boxes + 1),)]
    room = Wiring(*(np.empty(shape, np.int64) for shape in shapes))
    hub_of = np.zeros(board.edges + board.boxes + 1, np.int64)
    strands, hubs, links = _fill(board, rows, empty_positions(board), hub_of, room)
    room.member_starts[len(rows) : hubs] += strands - 1
    return Wiring(
        room.kinds[:strands],
        room.strand_of,
        room.hubs[: strands - 1 + links],
        room.hub_starts[:strands],
        np.concatenate([np.arange(1, strands), room.members[:links]]),
        room.member_starts[:hubs],
    )


@kernel
def _fill(
    board: Board, rows: Array, position: Array, hub_of: Array, room: Wiring
) -> tuple[int, int, int]:
    """Lists only the junctions' members. Returns the number of strands, hubs and those members."""
    edges, kinds = board.edges, rows.shape[1] - KINDS_PER_EDGE * board.edges
    first, hubs, members, links = 1, len(rows), 0, 0
    room.hub_starts[0] = 0
    for family in range(KINDS_PER_EDGE):
        room.kinds[0, family] = 0
    for index in range(len(rows)):
        clear(board, position)
        for edge in range(edges):
            if not rows[index, edge]:
                draw(board, position, edge)
        count = trace(board, position)
        room.member_starts[index] = first - 1
        for edge in range(edges):
            room.strand_of[index, edge] = 0 if position[edge] else first + board.strand_of[edge]
        for box in range(edges, edges + board.boxes):
            hub_of[box] = 0
            if position[box] >= 3:
                hub_of[box], room.member_starts[hubs] = hubs, members
                hubs += 1
                for side in range(4):
                    if not position[board.sides[box, side]]:
                        room.members[members] = room.strand_of[index, board.sides[box, side]]
                        members += 1
        for number in range(count):
            strand = board.strands[number]
            for family in range(KINDS_PER_EDGE):
                kind = rows[index, kinds + family * edges + strand.opening]
                room.kinds[first + number, family] = strand_kind(kind)
            room.hub_starts[first + number], room.hubs[links] = links, index
            links += 1
            for end in (strand.a, strand.b):
                if hub_of[end]:
                    room.hubs[links] = hub_of[end]
                    links += 1
        first += count
    return first, hubs, members
