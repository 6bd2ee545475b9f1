"""One game, with its score and whose turn it is, and how it looks as text."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from azsup_trainers.alphazero.kernels.rules import Board, draw, empty_positions

BOX_WIDTH = 3


class Game:
    """Seats are 0, who starts, and 1."""

    def __init__(self, board: Board, moves: Iterable[int] = ()) -> None:
        self.board = board
        self.position = empty_positions(board)
        self.mover = 0
        self.moves: list[int] = []
        self.movers: list[int] = []
        self.owners: dict[int, int] = {}
        for edge in moves:
            self.play(int(edge))

    @property
    def over(self) -> bool:
        return len(self.moves) == self.board.edges

    def boxes(self, seat: int) -> int:
        return sum(owner == seat for owner in self.owners.values())

    def lead(self, seat: int) -> int:
        return self.boxes(seat) - self.boxes(1 - seat)

    def play(self, edge: int) -> None:
        if not 0 <= edge < self.board.edges:
            raise ValueError(f"there is no edge {edge}; they are 0 to {self.board.edges - 1}")
        if self.position[edge]:
            raise ValueError(f"edge {edge} is drawn twice")
        self.moves.append(edge)
        self.movers.append(self.mover)
        if not draw(self.board, self.position, edge):
            self.mover = 1 - self.mover
        for place in self.board.ends[edge]:
            if not self.position[place]:
                self.owners[int(place) - self.board.edges] = self.mover


class Cell(NamedTuple):
    kind: Literal["dot", "across", "down", "box"]
    number: int  # Of the edge or the box.


def cell_at(board: Board, y: int, x: int) -> Cell:
    """In the grid of 2 * rows + 1 by 2 * cols + 1 where dots, edges and boxes take turns."""
    row, col = y // 2, x // 2
    if y % 2 == 0:
        return Cell("across", row * board.cols + col) if x % 2 else Cell("dot", 0)
    if x % 2:
        return Cell("box", row * board.cols + col)
    return Cell("down", (board.rows + 1) * board.cols + row * (board.cols + 1) + col)


def grid(board: Board) -> Iterator[list[Cell]]:
    for y in range(2 * board.rows + 1):
        yield [cell_at(board, y, x) for x in range(2 * board.cols + 1)]


def as_text(game: Game, initials: str) -> list[str]:
    """The board, with each seat's initial in its boxes."""

    def text(cell: Cell) -> str:
        if cell.kind == "box":
            owner = game.owners.get(cell.number)
            return (" " if owner is None else initials[owner]).center(BOX_WIDTH)
        if cell.kind == "dot":
            return "•"
        line = "│" if cell.kind == "down" else "─" * BOX_WIDTH
        return line if game.position[cell.number] else " " * len(line)

    return ["".join(map(text, row)) for row in grid(game.board)]


def storyboard(board: Board, moves: list[int], initials: str) -> str:
    """A whole game in three pictures, side by side."""
    pictures = []
    for ply in (board.edges // 2, board.edges * 3 // 4, board.edges):
        lines = [f"move {ply}", *as_text(Game(board, moves[:ply]), initials)]
        pictures.append([line.ljust(max(map(len, lines))) for line in lines])
    return "\n".join("   ".join(row).rstrip() for row in zip(*pictures, strict=True))
