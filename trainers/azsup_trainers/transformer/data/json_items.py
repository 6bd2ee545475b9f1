"""The items of JSON Lines, or of one JSON array, in bounded memory."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from azsup.trainer import UserError
from azsup_trainers.transformer.data.text import MAX_LINE_CHARS, split_lines

_ARRAY_START = re.compile(r"\s*\[\s*[\[{\]]")
_SPACE = re.compile(r"\s*")


def json_items(start: str, blocks: Iterator[str], path: Path) -> Iterator[tuple[str, Any]]:
    """Each item after its place, such as "line 3". `start` is how the text of `blocks` begins."""
    return (_array_items if _ARRAY_START.match(start) else _line_items)(blocks, path)


def _line_items(blocks: Iterator[str], path: Path) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder(strict=False)
    for number, line in enumerate(split_lines(blocks, str(path)), 1):
        if line.strip():
            try:
                yield f"line {number}", decoder.decode(line.strip().lstrip("\ufeff"))
            except (ValueError, RecursionError):
                yield f"line {number}", None


def _array_items(blocks: Iterator[str], path: Path) -> Iterator[tuple[str, Any]]:
    """An array's items one at a time, since the whole may not fit in memory."""
    reader = _JsonReader(blocks, path)
    reader.expect("[")
    for number in itertools.count(1):
        if reader.peek() == "]":
            break
        yield f"item {number}", reader.value()  # Often they are all on one line.
        if reader.peek() != "]":
            reader.expect(",")
    reader.expect("]")
    reader.expect("")


class _JsonReader:
    def __init__(self, blocks: Iterator[str], path: Path) -> None:
        self._blocks, self._path = blocks, path
        self._decoder = json.JSONDecoder(strict=False)
        self._text, self._at = "", 0
        self._line = 1

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._move_to(space.end())
            if self._at < len(self._text) or not self._refill():
                return self._text[self._at : self._at + 1]

    def expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._invalid(f"expected {repr(mark) if mark else 'the end of the file'}")
        self._at += len(mark)

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) - self._at < MAX_LINE_CHARS and self._refill():
                    continue
                self._move_to(error.pos)
                raise self._invalid(error.msg) from None
            except (ValueError, RecursionError):
                raise self._invalid("too long or too deeply nested") from None
            # A number may go on in the next block.
            if end < len(self._text) or end - self._at > MAX_LINE_CHARS or not self._refill():
                self._move_to(end)
                return value

    def _move_to(self, at: int) -> None:
        self._line += self._text.count("\n", self._at, at)
        self._at = at

    def _refill(self) -> bool:
        block = next(self._blocks, None)
        if block is not None:
            self._text, self._at = self._text[self._at :] + block, 0
        return block is not None

    def _invalid(self, problem: str) -> UserError:
        return UserError(
            f"{self._path}, line {self._line}: not valid JSON ({problem}). "
            'It should be one array of pairs: [["source", "target"], ...]'
        )
