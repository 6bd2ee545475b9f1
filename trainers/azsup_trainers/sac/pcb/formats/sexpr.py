"""KiCad's S-expressions. Words stay text, and each list knows where it is in the file, so that
writing can replace a few spans and leave every other byte alone.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from azsup_trainers.sac.pcb.board import MAX_LENGTH, Malformed, Point
from azsup_trainers.sac.pcb.wording import plain

_MAX_DEPTH = 64
_TOKEN = re.compile(
    r"""(?P<open>\()|(?P<close>\))|"(?P<quoted>(?:[^"\\]++|\\.)*+)"|(?P<word>[^\s()"][^\s()]*+)|\"""",
    re.DOTALL,
)
# Zone fills are most of a routed board, and never needed: they are passed over in one match.
_FILL = re.compile(r"\(filled_polygon\s[^()]*+(?:\([^()]*+(?:\([^()]*+\)[^()]*+)*+\)[^()]*+)*+\)")


@dataclass(slots=True)
class Source:
    """What all the nodes of a file share."""

    text: str
    arc_segments: int = 0  # Made from it so far, which its reader limits.


@dataclass(slots=True, eq=False)
class Node:
    source: Source
    start: int
    end: int = 0
    name: str = ""
    words: list[str] = field(default_factory=list)
    children: list["Node"] = field(default_factory=list)

    def error(self, problem: str) -> Malformed:
        return _error(self.source.text, self.start, problem)

    def all(self, *names: str) -> list["Node"]:
        return [child for child in self.children if child.name in names]

    def find(self, *names: str) -> "Node | None":
        return next((child for child in self.children if child.name in names), None)

    def need(self, *names: str) -> "Node":
        if (child := self.find(*names)) is None:
            raise self.error(f"this ({plain(self.name)}) has no ({names[0]})")
        return child

    def words_of(self, *names: str) -> list[str]:
        return [word for child in self.all(*names) for word in child.words]

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def number(self, index: int, limit: float = MAX_LENGTH) -> float:
        try:
            value = float(self.words[index])
        except (IndexError, ValueError):
            value = math.nan
        if not abs(value) <= limit:
            found = plain(" ".join([self.name, *self.words]))
            raise self.error(f"({found}) needs a number within ±{limit:,.0f} at place {index + 1}")
        return value

    def point(self) -> Point:
        return self.number(0), self.number(1)


def _error(text: str, offset: int, problem: str) -> Malformed:
    return Malformed(1 + (text.count("\n", 0, offset) or text.count("\r", 0, offset)), problem)


def parse(text: str) -> Node:
    """The file's one top-level list."""
    opened: list[Node] = []
    source, position = Source(text), text.index("(")
    while token := _TOKEN.search(text, position):
        kind, position = token.lastgroup, token.end()
        if kind == "open":
            if opened and (fill := _FILL.match(text, token.start())):
                position = fill.end()
                continue
            node = Node(source, token.start())
            if opened:
                opened[-1].children.append(node)
            opened.append(node)
            if len(opened) > _MAX_DEPTH:
                raise node.error(f"lists are nested more than {_MAX_DEPTH} deep")
        elif kind == "close":
            node = opened.pop()
            node.end = position
            if not opened:
                if rest := _TOKEN.search(text, position):
                    raise _error(
                        text,
                        rest.start(),
                        'text follows the end of the board: is there a ")" too many before it?',
                    )
                return node
        elif kind is None:
            raise _error(text, token.start(), "a quoted string is never closed")
        elif opened[-1].name:
            opened[-1].words.append(token[kind])
        else:
            opened[-1].name = token[kind].lower()
    raise opened[-1].error(f"({plain(opened[-1].name)} is never closed: the file seems cut short")
