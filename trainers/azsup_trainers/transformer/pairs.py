"""Sentence pairs from users' files, and an account of those that were skipped."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from azsup.trainer import UserError
from azsup_trainers.transformer.records import Row, read_rows
from azsup_trainers.transformer.text import aligned_lines, tidy

_LINES_NAMED = 5


class Pair(NamedTuple):
    line: int
    source: str
    target: str


@dataclass
class Skips:
    counts: dict[str, int] = field(default_factory=dict)
    first_lines: dict[str, list[int]] = field(default_factory=dict)

    def add(self, reason: str, line: int) -> None:
        self.counts[reason] = self.counts.get(reason, 0) + 1
        if self.counts[reason] <= _LINES_NAMED:
            self.first_lines.setdefault(reason, []).append(line)

    def __str__(self) -> str:
        parts = []
        for reason, count in self.counts.items():
            lines = ", ".join(map(str, self.first_lines[reason]))
            more = ", ..." if count > _LINES_NAMED else ""
            parts.append(f"{count:,} {reason} (line{'s' * (count > 1)} {lines}{more})")
        return f"skipped {', '.join(parts)}" if parts else "none skipped"


@dataclass(frozen=True)
class PairFiles:
    """Two aligned files, or without `target` one that holds both sides."""

    source: Path
    target: Path | None = None
    fields: str | None = None

    @property
    def paths(self) -> list[Path]:
        return [self.source, self.target] if self.target else [self.source]

    def __str__(self) -> str:
        return " and ".join(map(str, self.paths))

    def read(self, skips: Skips) -> Iterator[Pair]:
        for path in self.paths:
            if path.exists() and not path.is_file():
                raise UserError(f"{path} is not a regular file. Name a file that can be read twice")
        found = False
        for line, sides in self._rows():
            if sides is None:
                skips.add("malformed", line)
            elif (source := tidy(sides[0])) and (target := tidy(sides[1])):
                found = True
                yield Pair(line, source, target)
            else:
                skips.add("with an empty side", line)
        if not found:
            raise UserError(
                f"no sentence pairs in {self}: {skips if skips.counts else 'nothing is there'}. "
                "Give two aligned text files, or one TSV, JSON Lines or JSON file of pairs"
            )

    def _rows(self) -> Iterator[Row]:
        if self.target is None:
            return read_rows(self.source, self.fields)
        return enumerate(aligned_lines(self.source, self.target), 1)
