"""One KiCad footprint: the room that it takes, and the edits that move it."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from azsup_trainers.sac.pcb.board import BACK, FRONT, Box, Pad, Part, Point, to_board
from azsup_trainers.sac.pcb.formats.kicad_shapes import SHAPES, drawn_on, points
from azsup_trainers.sac.pcb.formats.sexpr import Node
from azsup_trainers.sac.pcb.wording import decimal, plain

Edit = tuple[Node, str]
_SIDES = "FB"
_LEAST_SIZE_MM = 0.01


def bounding_box(corners: Iterable[Point]) -> Box | None:
    if not len(array := np.array(list(corners))):
        return None
    low, high = array.min(0), array.max(0)
    return Box(*((low + high) / 2).tolist(), *np.maximum(high - low, _LEAST_SIZE_MM).tolist())


def is_locked(item: Node) -> bool:
    """Up to KiCad 7 that is a word after the name; from 8, `(locked yes)`."""
    flag = item.find("locked")
    return "locked" in item.words[1:] or (flag is not None and flag.words != ["no"])


def _pose(item: Node) -> tuple[float, float, float]:
    at = item.need("at")
    return *at.point(), at.number(2) if at.words[2:3] not in ([], ["unlocked"]) else 0.0


class Footprint:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.origin = _pose(node) if node.find("at") else (0.0, 0.0, 0.0)
        self.side = BACK if node.need("layer").words == ["B.Cu"] else FRONT
        self.pads = node.all("pad")
        labels = [each.words for each in node.all("fp_text", "property") if len(each.words) > 1]
        names = [words[1] for words in labels if words[0].lower() == "reference"]
        self.name = plain((names or node.words or ["?"])[0])
        self.body, self._far = self._box(self.side), self._box(1 - self.side)
        if self.body is None:
            self.body = self._far  # Only pads on the other side; it still has to be on the board.

    def _box(self, side: int) -> Box | None:
        """Around its pads and its courtyard; without one, its outline on Fab or the silkscreen."""
        letter = _SIDES[side]
        drawn = drawn_on(self.node, f"{letter}.CrtYd")
        if not drawn and self.pads and side == self.side:
            drawn = drawn_on(self.node, f"{letter}.Fab") or drawn_on(self.node, f"{letter}.SilkS")
        corners = [point for shape in drawn for point in points(shape)]
        for pad in self.pads:
            copper = {f"{letter}.Cu", "*.Cu", "F&B.Cu"} & set(pad.words_of("layers"))
            if copper or pad.words[1:2] in (["thru_hole"], ["np_thru_hole"]):
                corners += self._pad_corners(pad)
        return bounding_box(corners)

    def _pad_corners(self, pad: Node) -> list[Point]:
        x, y, angle = _pose(pad)
        width, height = pad.need("size").point()
        offset = drill.find("offset") if (drill := pad.find("drill")) else None
        u, v = offset.point() if offset else (0.0, 0.0)
        corners = [(u + a * width / 2, v + b * height / 2) for a in (-1, 1) for b in (-1, 1)]
        for custom in pad.all("primitives"):
            corners += [point for shape in custom.all(*SHAPES) for point in points(shape)]
        # A pad's place is relative to the footprint, but its angle includes the footprint's.
        return [to_board((x, y, angle - self.origin[2]), *corner) for corner in corners]

    def nets(self) -> Iterator[tuple[Node, int, str]]:
        """Each connected pad, with its net's number and name."""
        for pad in self.pads:
            if (net := pad.find("net")) and (number := int(net.number(0, 2**31))):
                yield pad, number, "".join(net.words[1:2])

    def part(self, locked: bool) -> tuple[Part, tuple[float, float, float]]:
        """The part, and its pose."""
        assert self.body is not None
        u, v, width, height = self.body
        pads = [(_pose(pad), net) for pad, net, _ in self.nets()]
        centred = tuple(Pad(x - u, y - v, net) for (x, y, _), net in pads)
        far = self._far and self._far._replace(u=self._far.u - u, v=self._far.v - v)
        part = Part(self.name, width, height, locked, centred, self.side, far)
        return part, (*to_board(self.origin, u, v), self.origin[2])

    def moved_to(self, pose: Sequence[float]) -> Iterator[Edit]:
        assert self.body is not None
        x, y = to_board(pose, -self.body.u, -self.body.v)
        turn = (pose[2] - self.origin[2]) % 360
        at = self.node.need("at")
        # From KiCad 6, a footprint's angle is in (-180, 180].
        angle = pose[2] % 360 if self.node.name == "module" else 180 - (180 - pose[2]) % 360
        yield at, _at([decimal(x), decimal(y)], angle if turn else self.origin[2], at)
        if turn:
            for item in self.node.all("pad", "fp_text", "property"):
                if at_item := item.find("at"):
                    yield at_item, _at(at_item.words[:2], (_pose(item)[2] + turn) % 360, at_item)
        # A footprint's zones are stored in the board's coordinates.
        for zone in self.node.all("zone"):
            for node in zone.walk():
                if node.name in ("xy", "start", "mid", "end"):
                    old_x, old_y = node.point()
                    new = to_board((x, y, turn), old_x - self.origin[0], old_y - self.origin[1])
                    yield node, f"({node.name} {decimal(new[0])} {decimal(new[1])})"


def _at(place: list[str], angle: float, old: Node) -> str:
    flags = [word for word in old.words[2:] if word == "unlocked"]
    keeps_zero = old.words[2:3] == ["0"]
    angles = [decimal(angle)] if decimal(angle) != "0" or keeps_zero else []
    return f"(at {' '.join([*place, *angles, *flags])})"
